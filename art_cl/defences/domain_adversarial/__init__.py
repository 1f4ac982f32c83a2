"""A map into a domain where the classes lie apart, and the certified linear head behind it."""
