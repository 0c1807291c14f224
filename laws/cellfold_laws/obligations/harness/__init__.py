"""What the obligations of the tensor operations share."""
