"""Which predicted box hits which true box, at every IoU threshold."""
