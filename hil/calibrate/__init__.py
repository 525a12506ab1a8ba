"""Measuring what the datasheets leave open, from camera frames alone."""
