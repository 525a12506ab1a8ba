"""What a run gives: its metrics, their limits, the verdict and the report."""
