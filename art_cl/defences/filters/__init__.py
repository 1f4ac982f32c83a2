"""The built-in defences that decide which rows the learner gets."""
