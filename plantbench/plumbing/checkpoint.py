"""What a long fit needs in order to be interrupted and go on to the same result."""

from collections.abc import Callable

import numpy as np

State = dict[str, np.ndarray]


class Checkpoint:
    """Keeps nothing. The task store supplies a subclass that keeps the state on disk."""

    def restore(self) -> State | None:
        """The state last saved, if any."""
        return None

    def offer(self, state: Callable[[], State]) -> None:
        """Called wherever the fit could resume; `state` is called only if it is time to save."""


NO_CHECKPOINT = Checkpoint()
