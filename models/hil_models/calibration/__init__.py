"""Fits of a device's response: an SLM's phase, and a camera's gain."""
