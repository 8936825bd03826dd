"""A linear classifier on a frozen DINOv2."""
