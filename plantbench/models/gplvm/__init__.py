"""The Bayesian GP-LVM of the first paper."""
