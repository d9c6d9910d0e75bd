"""A table that was read: its cells, what its columns hold, and the user's overrides."""
