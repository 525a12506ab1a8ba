"""The calibration of an SLM with a camera in its far field."""
