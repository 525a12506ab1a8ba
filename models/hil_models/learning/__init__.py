"""What every trained model shares: the loop, the weights file, baselines and the memory limit."""
