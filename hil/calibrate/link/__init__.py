"""The calibration of a bench with a fibre."""
