"""The region of inputs that a seal holds."""
