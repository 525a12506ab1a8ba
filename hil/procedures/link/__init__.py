"""Measuring and using a fibre between a panel and a camera, in closed loop."""
