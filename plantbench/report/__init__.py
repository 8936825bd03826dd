"""Results in; tables, figures and HTML out."""
