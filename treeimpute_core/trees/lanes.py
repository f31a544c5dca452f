"""Vectors of 32 bytes, 32 floats or 16 doubles, for use inside kernels.

LLVM does not vectorise the counting loops by itself. These portable vector types become AVX2,
SSE or NEON instructions. Byte lanes are unsigned and wrap around.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from treeimpute_core.trees.jit import ROUTINE_OPTIONS

N_LANES = 32
N_DOUBLES = 16


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, ir_element: Any, size: int = N_LANES) -> None:
        self.element = element
        self.ir_type = ir.VectorType(ir_element, size)
        super().__init__(name=f"lanes({element})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, lanes.ir_type)


_BYTES = _LanesType(types.uint8, ir.IntType(8))
_FLOATS = _LanesType(types.float32, ir.FloatType())
_DOUBLES = _LanesType(types.float64, ir.DoubleType(), N_DOUBLES)
_LANES_OF = {lanes.element: lanes for lanes in (_BYTES, _FLOATS, _DOUBLES)}


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = [context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, _LANES_OF[array_type.dtype].ir_type.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return the lanes that start at `matrix[row, column]`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return _LANES_OF[matrix.dtype](matrix, row, column), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Overwrite the lanes that start at `matrix[row, column]`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=1)

    return types.void(matrix, row, column, lanes), generate


@intrinsic
def copy_to_both(_: Any, records: Any, i: Any, one: Any, j: Any, other: Any, k: Any) -> Any:
    """Set `one[j]` and `other[k]` to `records[i]`, read once and in one piece. Unchecked."""
    whole = ir.VectorType(ir.IntType(8), records.dtype.size).as_pointer()

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def place(at: int) -> Any:
            array = context.make_array(signature.args[at])(context, builder, arguments[at])
            return builder.gep(builder.bitcast(array.data, whole), [arguments[at + 1]])

        record = builder.load(place(0), align=1)
        builder.store(record, place(2), align=1)
        builder.store(record, place(4), align=1)

    return types.void(records, types.uintp, one, types.uintp, other, types.uintp), generate


def _converter(target: _LanesType, instruction: str) -> Any:
    def convert(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            if isinstance(value, _LanesType):
                return getattr(builder, instruction)(arguments[0], target.ir_type)
            scalar = context.cast(builder, arguments[0], value, target.element)
            first = builder.insert_element(target.ir_type(None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(
                first, first, ir.VectorType(ir.IntType(32), target.ir_type.count)(None)
            )

        return target(value), generate

    return intrinsic(convert)


# Each takes lanes of the other type, or a number to repeat in every lane.
as_bytes = _converter(_BYTES, "fptoui")
as_floats = _converter(_FLOATS, "uitofp")
as_doubles = _converter(_DOUBLES, "uitofp")


def _lane_by_lane(build: Any) -> Any:
    def apply(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return build(builder, *arguments)

        return (a(a, b), generate) if a == b else None

    return intrinsic(apply)


def _is_below(builder: Any, a: Any, b: Any) -> Any:
    compare = builder.icmp_unsigned if a.type == _BYTES.ir_type else builder.fcmp_ordered
    return compare("<", a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_is_below(builder, a, b), a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_is_below(builder, b, a), a, b)


smaller, larger = _lane_by_lane(_smaller), _lane_by_lane(_larger)
# Byte lanes that hold 1 where the comparison of two byte vectors holds, else 0.
at_most = _lane_by_lane(lambda build, a, b: build.zext(build.icmp_unsigned("<=", a, b), a.type))
equal = _lane_by_lane(lambda build, a, b: build.zext(build.icmp_unsigned("==", a, b), a.type))


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return the bytes 0, 1, 2 and so on."""
    return _BYTES(), lambda *_: _BYTES.ir_type(list(range(N_LANES)))


def _pairwise(combine: Any) -> Any:
    def reduce(_: Any, floats: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            lanes, width = arguments[0], floats.ir_type.count
            while width := width // 2:
                half = ir.VectorType(ir.IntType(32), width)
                halves = (half(list(range(first, first + width))) for first in (0, width))
                lanes = combine(builder, *(builder.shuffle_vector(lanes, lanes, h) for h in halves))
            return builder.extract_element(lanes, ir.IntType(32)(0))

        return floats.element(floats), generate

    return intrinsic(reduce)


# Each turns float lanes into a number.
total_of = _pairwise(lambda builder, a, b: builder.fadd(a, b))
largest_of = _pairwise(_larger)
first_of = _pairwise(lambda builder, a, b: a)


@intrinsic
def first_equal(_: Any, a: Any, b: Any) -> Any:
    """Return the first lane in which two float vectors agree, or N_LANES."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("==", *arguments), ir.IntType(N_LANES))
        return builder.cttz(bits, ir.IntType(1)(0))

    return types.uint32(a, b), generate


@intrinsic
def root_of(_: Any, floats: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        of_lanes = ir.FunctionType(_FLOATS.ir_type, [_FLOATS.ir_type])
        name = f"llvm.sqrt.v{N_LANES}f32"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, of_lanes, name), arguments
        )

    return floats(floats), generate


def _define_operator(symbol: Any, for_bytes: str, for_floats: str) -> None:
    def build(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, for_bytes if a.type == _BYTES.ir_type else for_floats)(a, b)

    apply = _lane_by_lane(build)
    overload(symbol, jit_options=ROUTINE_OPTIONS)(
        lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _LanesType) else None
    )


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.sub, "sub", "fsub")
_define_operator(operator.mul, "mul", "fmul")
_define_operator(operator.truediv, "udiv", "fdiv")
