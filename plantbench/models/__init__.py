"""Feature extractors and classifiers: arrays in, arrays out."""
