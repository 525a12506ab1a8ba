"""The nominal light path: its parts, and the order in which light meets them. Anyone may read it."""
