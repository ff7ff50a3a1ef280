"""A work directory, the systems in it, and what is up to date."""
