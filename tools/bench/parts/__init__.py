"""One module for each part, with a function `run(settings)` that prints its tables."""
