"""A bench file whose emulators behave like a measured fibre bench."""

from hil.runs.twin.fitting import make_twin

__all__ = ["make_twin"]
