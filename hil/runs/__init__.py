"""Running a scenario: once, from a record, over a sweep, or to make a twin."""
