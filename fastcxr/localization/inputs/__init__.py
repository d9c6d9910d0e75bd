"""The truth and the predictions as they are given: regions, masks and stacks, matched by name."""
