"""Reports: for the terminal, and as files for CI."""
