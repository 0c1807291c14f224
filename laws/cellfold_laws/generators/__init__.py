"""Hypothesis strategies for shapes, values, layouts, calls and whole functions."""
