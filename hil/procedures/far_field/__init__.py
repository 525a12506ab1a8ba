"""Holograms on a far-field bench, corrected with its camera."""
