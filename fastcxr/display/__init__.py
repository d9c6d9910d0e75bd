"""Tables as text, LaTeX, HTML and Office files, and the methods paragraph."""
