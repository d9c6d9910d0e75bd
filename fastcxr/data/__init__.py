"""What every layer above shares: the description of a metric, notes, and boxes."""
