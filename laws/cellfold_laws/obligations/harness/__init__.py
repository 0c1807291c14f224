"""What the obligations share: generators, and the usual ways to prove and to test a law."""
