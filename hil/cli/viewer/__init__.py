"""A live view of a camera in the browser, for aligning a bench."""
