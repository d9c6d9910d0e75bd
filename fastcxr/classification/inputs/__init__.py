"""From a cohort or arrays to checked labels and scores. Start at `prepare`."""
