"""A leaf's outline, and its nearest neighbour."""
