"""What a regression's rows reduce to."""
