"""The one executor: it plans a core operation for its operands, and runs it on an engine."""
