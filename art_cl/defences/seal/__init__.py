"""The seal: when a task ends, samples like its own are answered by a frozen copy of the model, for ever."""
