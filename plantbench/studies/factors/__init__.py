"""Wöber et al. 2021: GP-LVM and autoencoder features against a CNN."""
