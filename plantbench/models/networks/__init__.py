"""The networks, in plain Keras 3. Importing any of them loads TensorFlow."""
