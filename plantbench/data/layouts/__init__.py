"""The ways in which a data set can lie on disk. Each reader gives a list of samples."""
