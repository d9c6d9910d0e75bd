"""Reading labels, predictions, boxes, maps and reports from the files people have."""
