"""What users get back: Score, Interval, Curve and Table, and what compares or combines them."""
