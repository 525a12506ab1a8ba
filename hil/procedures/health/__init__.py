"""The checks of `health`. Each returns what it found, or raises a `BenchError` that says what to do."""
