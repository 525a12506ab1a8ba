"""The diffractive network: a DMD, phase masks and a camera, with free space between them."""
