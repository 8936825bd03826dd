"""The paper's own R libraries, called through rpy2."""
