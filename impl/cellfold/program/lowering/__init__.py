"""From a tensor program to a buffer program."""
