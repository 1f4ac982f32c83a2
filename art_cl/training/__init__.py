"""A network that learns task after task under a learner, and the engines that step it. Torch only."""
