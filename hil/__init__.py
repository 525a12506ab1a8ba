"""Closed-loop optics scenarios that run on emulators and on the bench."""
