"""What any program needs, and that knows nothing about plants."""
