"""Every stored run as one file, and back again."""
