"""From maps and masks to counts of pixels: align them with their images, scan them, cut them."""
