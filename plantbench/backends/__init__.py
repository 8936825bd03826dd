"""How networks are built, given their weights, trained and run."""
