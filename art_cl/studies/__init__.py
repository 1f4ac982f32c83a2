"""Many runs as one resumable piece of work."""
