"""The built-in defences that decide which samples the learner gets."""
