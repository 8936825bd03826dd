"""Keras 3, on TensorFlow or JAX."""
