"""Far-field holograms, optimised through the fitted model of a bench."""
