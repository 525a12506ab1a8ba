"""The real drivers. `registry` names them, and imports each with its vendor library only to open it."""
