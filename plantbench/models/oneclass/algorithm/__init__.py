"""Each class's networks, the hierarchy of classes, and a linear stand-in for both."""
