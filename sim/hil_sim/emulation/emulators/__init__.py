"""Devices that keep the contracts, and record each command on a timeline instead of sending it."""
