"""What models and checks are made of: views, splits, predictors, the graph and its results."""
