"""A module that only a handler imports."""

RATE = 19
