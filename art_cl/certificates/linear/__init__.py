"""The sphere-and-slab bound, after Steinhardt, Koh and Liang (2017), for a linear model behind a filter."""
