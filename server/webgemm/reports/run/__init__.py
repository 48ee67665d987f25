"""One run, for reading and for other tools."""
