"""One model of a bench: compiled from its nominal path, and fitted to its frames."""
