"""Files to arrays to task sequences."""
