"""Operations: check the arguments, make a plan, hand its tasks to an engine."""
