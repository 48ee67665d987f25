"""The routes that read or write the database."""
