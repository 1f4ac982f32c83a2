"""Predictions in, findings out: intervals and the verdict. It needs neither torch nor ART."""
