"""`art-cl update`: learn a batch if that is safe, and serve the result."""
