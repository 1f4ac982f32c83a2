"""`art-cl attack`: every arm of a spec, for every seed."""
