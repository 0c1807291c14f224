"""The two forms of a program, as data and as text."""
