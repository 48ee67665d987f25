"""What the products of a model add up to."""
