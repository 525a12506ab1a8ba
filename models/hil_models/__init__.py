"""Estimators, optimisers and networks. They take arrays and never touch a device."""
