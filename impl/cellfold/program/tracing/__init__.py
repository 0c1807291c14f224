"""From a Python function to a tensor program."""
