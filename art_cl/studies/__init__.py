"""Many runs as one resumable piece of work: the study file, its scheduler and its workers."""
