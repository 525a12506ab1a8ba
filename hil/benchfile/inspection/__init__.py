"""What cannot work on a bench, found from its file alone. `review.py` runs the checks."""
