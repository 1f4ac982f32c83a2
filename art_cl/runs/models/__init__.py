"""From a spec to the model that learns."""
