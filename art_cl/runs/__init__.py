"""What the commands do: a typed spec in, a typed result out."""
