"""L-BFGS ascent. SciPy's can't run on a GPU, resume exactly, or step back from a failure."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from plantbench.plumbing.checkpoint import State
from plantbench.plumbing.devices import Array, library_of, to_host

MEMORY = 12
Objective = Callable[[Array], tuple[float, Array]]


def _attempt(objective: Objective, x: Array) -> tuple[float, Array]:
    """The objective, or −∞ where a factorisation fails or a number overflows."""
    try:
        with np.errstate(all="ignore"):
            value, gradient = objective(x)
    except np.linalg.LinAlgError:
        return -math.inf, None
    finite = math.isfinite(value) and bool(library_of(x).isfinite(gradient).all())
    return (value, gradient) if finite else (-math.inf, None)


@dataclass
class Ascent:
    """A climb under way. It expects `x` to be scaled so that curvatures are near 1."""

    x: Array
    gradient: Array
    values: list[float]
    steps: list[Array] = field(default_factory=list)
    bends: list[Array] = field(default_factory=list)  # the fall in gradient over each step

    @classmethod
    def start(cls, objective: Objective, x: Array) -> "Ascent":
        value, gradient = _attempt(objective, x)
        if gradient is None:
            raise np.linalg.LinAlgError("the objective can't be evaluated at the start")
        return cls(x, gradient, [value])

    def step(self, objective: Objective) -> bool:
        """Go uphill once. False if there is no way up."""
        direction = self._direction()
        slope, length = float(direction @ self.gradient), 1.0
        for _ in range(30 if slope > 0 else 0):
            x = self.x + length * direction
            value, gradient = _attempt(objective, x)
            gain = value - self.values[-1]
            if gain > 1e-4 * length * slope:
                step, bend = x - self.x, self.gradient - gradient
                if float(step @ bend) > 0:
                    self.steps = [*self.steps, step][-MEMORY:]
                    self.bends = [*self.bends, bend][-MEMORY:]
                self.x, self.gradient = x, gradient
                self.values.append(value)
                return True
            # Towards the top of the parabola through what is known.
            length *= min(0.5, max(0.1, length * slope / (2 * (length * slope - gain))))
        if not self.steps:
            return False
        self.steps, self.bends = [], []
        return self.step(objective)

    def gain(self, window: int) -> float:
        """The mean rise for each of the last `window` steps; ∞ until there are that many."""
        if len(self.values) <= window:
            return math.inf
        return (self.values[-1] - self.values[-1 - window]) / window

    def _direction(self) -> Array:
        direction = self.gradient.copy()
        history = [(s, b, s @ b) for s, b in zip(self.steps, self.bends, strict=True)]
        shares = []
        for step, bend, curvature in reversed(history):
            shares.append(step @ direction / curvature)
            direction -= shares[-1] * bend
        if history:
            _, bend, curvature = history[-1]
            direction *= curvature / (bend @ bend)
        for step, bend, curvature in history:
            direction += (shares.pop() - bend @ direction / curvature) * step
        return direction

    def state(self) -> State:
        vectors = library_of(self.x).stack([self.x, self.gradient, *self.steps, *self.bends])
        return {"vectors": to_host(vectors), "values": np.array(self.values)}

    @classmethod
    def resume(cls, state: State, like: Array) -> "Ascent":
        x, gradient, *history = library_of(like).asarray(state["vectors"])
        half = len(history) // 2
        return cls(x, gradient, state["values"].tolist(), history[:half], history[half:])
