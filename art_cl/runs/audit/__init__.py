"""`art-cl audit` and `art-cl update`: what a batch does to a trained model. Each module is imported by itself."""
