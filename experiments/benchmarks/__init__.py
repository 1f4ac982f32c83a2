"""Each benchmark times the product and a peer side by side, in one run."""
