"""The usual image classifiers, trained by the `training` settings."""
