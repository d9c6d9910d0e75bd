"""From reports and labels in any form to checked pairs. Start at `Corpus`."""
