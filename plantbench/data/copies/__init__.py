"""Images of one photograph or one plant, which must not fall on both sides of a split."""
