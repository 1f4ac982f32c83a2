"""A run's pieces on other processes or machines."""
