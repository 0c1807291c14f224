"""The verifier: choose laws, run their obligations in other processes, and weigh the evidence."""
