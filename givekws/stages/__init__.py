"""The six stages: the only code that knows the work directory, what is up to date, and jobs."""
