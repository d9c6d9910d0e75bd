"""For each family of metrics, how to read, score, draw and list its cases."""
