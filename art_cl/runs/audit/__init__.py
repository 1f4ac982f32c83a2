"""`art-cl audit`: what a batch does to a trained model, and what a hostile one could."""
