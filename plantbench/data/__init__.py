"""Reading, checking, preprocessing and splitting images."""
