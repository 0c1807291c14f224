"""Whether a reply is right, and if not, why."""
