"""Stand-ins for instruments: each takes what a real driver sends, and passes it on to an emulator.

A stand-in decodes for itself and shares no codec with its driver, so that a mistake in one cannot hide.
"""
