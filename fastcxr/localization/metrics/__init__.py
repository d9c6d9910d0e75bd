"""A file for each public function, and what they share to make a Score."""
