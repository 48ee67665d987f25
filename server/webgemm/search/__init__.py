"""Chooses which settings of a kernel to try next."""
