"""Arrays in, arrays out: `engine` resamples a measure, and `inference` makes limits and tests."""
