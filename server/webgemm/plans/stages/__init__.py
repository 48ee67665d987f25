"""The pieces that plans are built from."""
