"""Readers of the files that users bring, and export of matrices."""
