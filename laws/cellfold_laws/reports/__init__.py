"""What the reports of the verifier and the checker share: JUnit, safe text and the environment."""
