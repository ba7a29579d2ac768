"""What makes images useless, and its cause."""
