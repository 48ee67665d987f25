"""Which kernel setting to run, for a device and an operation."""
