"""The calibration of a diffractive network's bench."""
