"""What the models share that learn factors without labels, and then classify by those."""
