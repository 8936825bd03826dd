"""One folder for each model, and `latent` for what those with learned factors share."""
