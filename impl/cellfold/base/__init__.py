"""What every layer shares: errors, dtypes, bit patterns, and the reading of arguments."""
