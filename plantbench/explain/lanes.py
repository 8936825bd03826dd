"""Sixteen 32-bit integers as one value in numba code. LLVM maps them to any processor's vectors.

numba's own vectoriser can't keep such a value in registers from one pixel to the next.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # its own typing forgets that callers pass no context
LANES = 16
_VECTOR = ir.VectorType(ir.IntType(32), LANES)


class _Lanes(types.Type):
    pass


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes("lanes")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [args[1]])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous int32 array (rows, LANES)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _LANES(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.int64, _LANES), emit


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _LANES(a, b), lambda context, builder, signature, args: builder.add(*args)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.icmp_signed(">", *args), *args)

    return _LANES(a, b), emit


@intrinsic
def count_reaching(_: Any, values: Any, least: Any) -> Any:
    """How many lanes are at least the number `least`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = _VECTOR(None)
        first = builder.insert_element(zeros, args[1], ir.IntType(32)(0))
        reached = builder.icmp_signed(">=", args[0], builder.shuffle_vector(first, first, zeros))
        return builder.ctpop(builder.bitcast(reached, ir.IntType(LANES)))

    return types.uint16(values, types.int32), emit
