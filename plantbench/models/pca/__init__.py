"""Principal components, as the linear rival of the learned factors."""
