"""The convolutional autoencoder of the first paper."""
