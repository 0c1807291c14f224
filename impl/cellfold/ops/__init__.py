"""The public operations. Each is defined once, over the core operations, through `bind`."""
