"""Reading a threshold for each finding, and giving each model its own."""
