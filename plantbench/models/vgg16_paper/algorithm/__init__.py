"""VGG16's blocks, and the paper's head."""
