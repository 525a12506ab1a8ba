"""The real drivers. `registry` names them, and imports each with its vendor library only when it is opened."""
