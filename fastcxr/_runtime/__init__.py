"""What every layer stands on: compilation, threads, errors and input conversion."""
