"""The closed-loop steps that scenarios are made of."""
