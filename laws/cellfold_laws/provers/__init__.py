"""Provers: each decides a claim about the shipped code, and never calls the undecided true."""
