"""Jobs, their store, and the processes that run them. It knows no command."""
