"""The usual ways to prove and to test a law, which many obligations share."""
