"""Engines: where tasks run. No choice made here changes a bit of a result."""
