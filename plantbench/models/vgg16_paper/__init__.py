"""VGG16 as the first paper trains it, on small images."""
