"""PyTorch. All but `factories` run in its own process, or in a user's that has it already."""
