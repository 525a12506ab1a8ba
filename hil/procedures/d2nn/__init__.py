"""The diffractive network on a bench: from the bench file to masks, and from masks to frames."""
