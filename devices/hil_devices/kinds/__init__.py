"""One file for each kind of device: its spec, its setup, its contract and its conformance checks."""
