"""What the emulated bench really does. Scenarios and calibrations never import it."""
