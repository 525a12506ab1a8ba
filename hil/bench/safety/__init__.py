"""What keeps a real bench safe: one user at a time, a power ceiling, and no light left on."""
