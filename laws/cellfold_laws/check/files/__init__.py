"""What the checker stores and reads back: cases, vectors and known failures."""
