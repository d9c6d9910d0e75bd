"""One file for each format that a display is written in."""
