"""A typed spec in, a result out. The specs and name tables import neither torch nor ART."""
