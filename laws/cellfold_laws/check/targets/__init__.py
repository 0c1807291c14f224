"""The kinds of target, and the processes that they run in."""
