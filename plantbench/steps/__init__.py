"""What tasks run: stored inputs, calls into the science, one stored output."""
