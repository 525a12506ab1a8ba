"""Checks that catch a bench's faults from its frames and readings alone, so that they work on hardware."""
