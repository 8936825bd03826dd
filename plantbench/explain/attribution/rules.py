"""How one operation hands relevance to its inputs. Each returns a share for each input."""

from collections.abc import Sequence
from functools import partial

from keras import ops

from plantbench.explain.attribution.operations import Linear, Operation, Tensor, vjp


def along_gradient(
    operation: Operation, inputs: list[Tensor], received: Tensor
) -> Sequence[Tensor]:
    return vjp(operation, *inputs)[1](received)


def in_proportion(
    operation: Operation, inputs: list[Tensor], relevance: Tensor, epsilon: float = 0
) -> list[Tensor]:
    """To each input's signed contribution. The bias and ε keep their shares."""
    total, back = vjp(operation, *inputs)
    weights = ops.divide_no_nan(relevance, total + epsilon * ops.where(total < 0, -1.0, 1.0))
    return [x * pulled for x, pulled in zip(inputs, back(weights), strict=True)]


def to_same_sign(
    operation: Operation, inputs: list[Tensor], output: Tensor, relevance: Tensor
) -> list[Tensor]:
    """For sums: to the terms that have the sum's sign, or to all alike where it is zero."""
    cases = [
        (output > 0, ops.relu),
        (output < 0, lambda x: ops.relu(-x)),
        (output == 0, ops.ones_like),
    ]
    shares = [
        in_proportion(operation, [part(x) for x in inputs], ops.where(case, relevance, 0.0))
        for case, part in cases
    ]
    return [sum(each) for each in zip(*shares, strict=True)]


def _among(
    linear: Linear, terms: list[tuple[Tensor, Tensor]], bias: Tensor, relevance: Tensor
) -> list[Tensor]:
    """In proportion to the contributions of each (input, kernel), none of which is negative.

    A unit that nothing pushes up shares by its squared weights, so that nothing is lost.
    """

    def apply(kernel: Tensor, x: Tensor) -> Tensor:
        return linear.function(x, kernel)

    passes = [vjp(partial(apply, kernel), part) for part, kernel in terms]
    total = sum(pushed for pushed, _ in passes) + bias
    weights = ops.divide_no_nan(relevance, total)
    share = sum(part * back(weights)[0] for (part, _), (_, back) in zip(terms, passes, strict=True))
    if ops.any(left := ops.where(total == 0, relevance, 0.0)):
        squared = Operation(partial(apply, linear.kernel**2))
        share += in_proportion(squared, [ops.ones_like(share)], left)[0]
    return [share]


def to_excitatory(linear: Linear, x: Tensor, bias: Tensor, relevance: Tensor) -> list[Tensor]:
    """To the inputs that push a unit up: the z⁺ rule, or with a `bias` that takes part, α1β0."""
    terms = [(ops.relu(x), ops.relu(linear.kernel))]
    if ops.min(x) < 0:  # after a ReLU there is no such part
        terms.append((-ops.relu(-x), -ops.relu(-linear.kernel)))
    return _among(linear, terms, bias, relevance)


def within_bounds(
    linear: Linear, x: Tensor, low: Tensor, high: Tensor, relevance: Tensor
) -> list[Tensor]:
    """Deep Taylor's rule for inputs that lie between `low` and `high`."""
    terms = [(x - low, ops.relu(linear.kernel)), (x - high, -ops.relu(-linear.kernel))]
    return _among(linear, terms, 0, relevance)
