"""A reader for each way in which boxes are saved."""
