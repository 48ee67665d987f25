"""What plans `ladder` and `sizes` found."""
