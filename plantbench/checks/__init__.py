"""One folder for each question: its measurement, its verdict and its section of the report."""
