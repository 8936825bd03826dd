"""Tasks, their store and the clusters that run them. Knows nothing about plants."""
