"""Which pixels a Keras model used: operations, rules for them, and the methods."""
