"""What the probes found."""
