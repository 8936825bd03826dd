"""Settings in, a graph of tasks out. Computes nothing."""
