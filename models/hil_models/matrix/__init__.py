"""Transmission matrices, and the ways of finding one from frames."""
