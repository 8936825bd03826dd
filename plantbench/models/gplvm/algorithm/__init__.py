"""The Bayesian GP-LVM (Titsias and Lawrence 2010) with the ARD RBF kernel."""
