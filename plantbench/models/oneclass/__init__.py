"""One model for each class, after Hamrouni et al. 2021."""
