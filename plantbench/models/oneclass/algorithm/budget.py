"""How long one class's network trains."""

from plantbench.plumbing.record import Record


class Budget(Record):
    epochs: int
    least_steps: int  # in an epoch, for tiny classes
    batch_size: int
    patience: int
