"""The search of a batch for a backdoor's trigger: propose some from its samples, and try them on both models."""
