"""The patterns that give a wanted light, and the best that any pattern could do."""
