"""How one operation hands relevance to its inputs. Each returns a share for each input."""

from functools import reduce
from math import prod

from keras import ops

from plantbench.explain.attribution.backend import Tensor
from plantbench.explain.attribution.operations import Linear, Operation, Sum


def in_proportion(
    operation: Operation, inputs: list[Tensor], total: Tensor, relevance: Tensor, epsilon: float = 0
) -> list[Tensor]:
    """To each input's signed contribution to the `total`. The bias and ε keep their shares."""
    if epsilon:
        total = total + ops.where(total < 0, -epsilon, epsilon)
    pulled = operation.pull(inputs, ops.divide_no_nan(relevance, total))
    return [x * each for x, each in zip(inputs, pulled, strict=True)]


def to_same_sign(
    signed: Sum, inputs: list[Tensor], output: Tensor, relevance: Tensor
) -> list[Tensor]:
    """To the terms that have the sum's sign, or to all alike where it is zero."""

    def turned(*terms: Tensor) -> list[Tensor]:
        return [-x if place in signed.subtracted else x for place, x in enumerate(terms)]

    operation, inputs = Operation(lambda *terms: signed(*turned(*terms))), turned(*inputs)
    cases = [
        (output > 0, ops.relu),
        (output < 0, lambda x: ops.relu(-x)),
        (output == 0, ops.ones_like),
    ]
    shares = []
    for case, part in cases:
        terms, share = list(map(part, inputs)), ops.where(case, relevance, 0.0)
        shares.append(in_proportion(operation, terms, operation(*terms), share))
    return [sum(each) for each in zip(*shares, strict=True)]


def to_signal(inputs: list[Tensor], gates: list[bool], relevance: Tensor) -> list[Tensor | None]:
    """For products: none to a factor that only weighs the other, and else half to each.

    That is the one between 0 and 1, or else the one that is spread over the other.
    """
    ranks = [(not gate, prod(x.shape[1:])) for x, gate in zip(inputs, gates, strict=True)]
    share = relevance / ranks.count(max(ranks))
    spread = Operation(lambda x: x + ops.zeros_like(share))
    return [
        spread.pull([x], share)[0] if r == max(ranks) else None
        for x, r in zip(inputs, ranks, strict=True)
    ]


def _among(
    linear: Linear, terms: list[tuple[Tensor, Tensor]], bias: Tensor | None, relevance: Tensor
) -> list[Tensor]:
    """In proportion to the contributions of each (input, kernel), none of which is negative.

    A unit that nothing pushes up shares by its squared weights, so that nothing is lost.
    """
    parts = [(x, linear.with_kernel(kernel)) for x, kernel in terms]
    total = reduce(ops.add, [part(x) for x, part in parts] + ([] if bias is None else [bias]))
    weights = ops.divide_no_nan(relevance, total)
    share = reduce(ops.add, [x * part.pull([x], weights)[0] for x, part in parts])
    if ops.min(ops.abs(total)) == 0 and ops.any(left := ops.where(total == 0, relevance, 0.0)):
        squared, ones = linear.with_kernel(linear.kernel**2), ops.ones_like(share)
        share += in_proportion(squared, [ones], squared(ones), left)[0]
    return [share]


def to_excitatory(
    linear: Linear, x: Tensor, bias: Tensor | None, relevance: Tensor
) -> list[Tensor]:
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
    return _among(linear, terms, None, relevance)
