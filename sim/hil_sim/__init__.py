"""The emulated bench: optics, device physics, and the emulators that share one light path."""
