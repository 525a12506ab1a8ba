"""What a bench file may say about each scenario."""
