"""Packages that run a list of layers at any M, with the advised kernel for whichever GPU they meet."""
