"""From boxes in any form to checked boxes with numbered images and labels. Start at `prepare`."""
