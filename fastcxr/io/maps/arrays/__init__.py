"""Maps and masks that are stored pixel by pixel: in pictures, folders and archives."""
