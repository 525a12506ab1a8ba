"""How a check says that this bench cannot answer it."""


class NotMade(Exception):
    """Neither a pass nor a failure. The text says what the bench lacks."""
