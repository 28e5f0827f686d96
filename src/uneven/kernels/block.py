"""A BLOCK_ROWS × LANES (or 1 × LANES) block of floats that kernels keep in vector registers.

Numba vectorizes only simple innermost loops, through memory. A block is a value type, so a scalar
formula runs on all its elements with the vector instructions of the host CPU. This module loads and
stores blocks, without bounds checks; `arithmetic` defines their operators. A `lane_buffer` is a
C-contiguous array of shape (n, LANES).
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.registry import cpu_target
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, register_model

# Enough independent accumulators to hide addition latency without spilling registers.
BLOCK_ROWS = 8 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 4
LANES = 16

_INT32 = ir.IntType(32)

# Blocks exist only in compiled code. They broadcast with floats and have the same operators, so
# they are type-checked as floats.
type Block = float
type RowIndices = tuple[int, ...]  # BLOCK_ROWS indices
type _Lowering = tuple[Signature, Callable[..., ir.Value | None]]
type _IntrinsicDecorator[Result] = Callable[[Callable[..., _Lowering]], Callable[..., Result]]


class SIMDBlockType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Float, rows: int = BLOCK_ROWS) -> None:
        self.dtype, self.row_count = dtype, rows
        super().__init__(f"Block[{dtype}, {rows}]")


@register_model(SIMDBlockType)
class _SIMDBlockModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, block: SIMDBlockType) -> None:
        row = ir.VectorType(manager.lookup(block.dtype).get_value_type(), LANES)
        super().__init__(manager, block, ir.ArrayType(row, block.row_count))


_define_intrinsic: _IntrinsicDecorator[Any] = intrinsic
_define_block_intrinsic: _IntrinsicDecorator[Block] = intrinsic


def extract_rows(builder: ir.IRBuilder, block: ir.Value) -> list[ir.Value]:
    return [builder.extract_value(block, row) for row in range(block.type.count)]


def splat_scalar(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, LANES), None))


def _emit_row_sum(builder: ir.IRBuilder, rows: list[ir.Value]) -> ir.Value:
    if len(rows) == 1:
        return rows[0]
    half = len(rows) // 2
    return builder.fadd(_emit_row_sum(builder, rows[:half]), _emit_row_sum(builder, rows[half:]))


def call_llvm_intrinsic(
    builder: ir.IRBuilder,
    name: str,
    result_type: ir.Type,
    *arguments: ir.Value,
    **options: Sequence[str],
) -> ir.Value:
    bit_width = 32 if arguments[-1].type.element == ir.FloatType() else 64
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.{name}.v{LANES}f{bit_width}"
    )
    return builder.call(function, arguments, **options)


def _get_element_pointer(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    row: ir.Value,
    column: ir.Value,
) -> ir.Value:
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, [row, column])


def _get_vector_pointer(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    row: ir.Value,
    row_offset: int = 0,
) -> ir.Value:
    """Return a vector pointer to row `row + row_offset` of a lane buffer."""
    view = context.make_array(array_type)(context, builder, array)
    vector = ir.VectorType(context.get_value_type(array_type.dtype), LANES)
    return builder.gep(
        builder.bitcast(view.data, vector.as_pointer()), [builder.add(row, row.type(row_offset))]
    )


@_define_block_intrinsic
def make_constant_block(_: Context, like: types.Array, value: types.Float) -> _Lowering:
    """Return a block filled with `value`, with the dtype of the array `like`."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return cgutils.pack_array(builder, [splat_scalar(builder, arguments[1])] * BLOCK_ROWS)

    return SIMDBlockType(like.dtype)(like, like.dtype), generate_code


def _emit_clamped_indices(builder: ir.IRBuilder, start: ir.Value, last: ir.Value) -> list[ir.Value]:
    rows = [builder.add(start, start.type(row)) for row in range(BLOCK_ROWS)]
    return [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]


@_define_intrinsic
def make_row_indices(_: Context, start: types.Integer, last: types.Integer) -> _Lowering:
    """Return BLOCK_ROWS consecutive indices from `start`, clamped to `last`."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return cgutils.pack_array(builder, _emit_clamped_indices(builder, *arguments))

    return types.UniTuple(types.intp, BLOCK_ROWS)(types.intp, types.intp), generate_code


@_define_intrinsic
def gather_row_indices(
    _: Context, table: types.Array, index: types.Integer, columns: types.UniTuple
) -> _Lowering:
    """Return table[index, columns] as row indices."""

    def generate_code(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        rows = [
            builder.load(
                _get_element_pointer(context, builder, table, arguments[0], arguments[1], column)
            )
            for column in extract_rows(builder, arguments[2])
        ]
        return cgutils.pack_array(builder, [builder.sext(row, arguments[1].type) for row in rows])

    return columns(table, types.intp, columns), generate_code


@_define_block_intrinsic
def broadcast_column(
    _: Context, array: types.Array, rows: types.UniTuple, column: types.Integer
) -> _Lowering:
    """Return the block with block[r, :] = array[rows[r], column]."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        pointers = [
            _get_element_pointer(context, builder, array, arguments[0], row, arguments[2])
            for row in extract_rows(builder, arguments[1])
        ]
        return cgutils.pack_array(
            builder, [splat_scalar(builder, builder.load(pointer)) for pointer in pointers]
        )

    return SIMDBlockType(array.dtype)(array, rows, types.intp), generate_code


@_define_block_intrinsic
def broadcast_row(_: Context, lane_buffer: types.Array, index: types.Integer) -> _Lowering:
    """Return the block with block[r, :] = lane_buffer[index]."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        vector = builder.load(
            _get_vector_pointer(context, builder, lane_buffer, *arguments), align=4
        )
        return cgutils.pack_array(builder, [vector] * BLOCK_ROWS)

    return SIMDBlockType(lane_buffer.dtype)(lane_buffer, types.intp), generate_code


@_define_block_intrinsic
def load_block(_: Context, lane_buffer: types.Array, index: types.Integer) -> _Lowering:
    """Return the block with block[r, :] = lane_buffer[index + r]."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        array, first = arguments
        pointers = [
            _get_vector_pointer(context, builder, lane_buffer, array, first, row)
            for row in range(BLOCK_ROWS)
        ]
        return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return SIMDBlockType(lane_buffer.dtype)(lane_buffer, types.intp), generate_code


@_define_intrinsic
def store_block(
    _: Context, lane_buffer: types.Array, index: types.Integer, block: SIMDBlockType
) -> _Lowering:
    """Set lane_buffer[index + r] = block[r, :] for each row r."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> None:
        array, first, value = arguments
        for row, vector in enumerate(extract_rows(builder, value)):
            builder.store(
                vector,
                _get_vector_pointer(context, builder, lane_buffer, array, first, row),
                align=4,
            )

    return types.void(lane_buffer, types.intp, block), generate_code


@_define_intrinsic
def accumulate_rows(
    _: Context, lane_buffer: types.Array, index: types.Integer, block: SIMDBlockType
) -> _Lowering:
    """Add block.sum(axis=0) to lane_buffer[index]."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> None:
        pointer = _get_vector_pointer(context, builder, lane_buffer, *arguments[:2])
        row_sum = _emit_row_sum(builder, extract_rows(builder, arguments[2]))
        builder.store(builder.fadd(builder.load(pointer, align=4), row_sum), pointer, align=4)

    return types.void(lane_buffer, types.intp, block), generate_code


@_define_intrinsic
def sum_and_clear(_: Context, lane_buffer: types.Array, index: types.Integer) -> _Lowering:
    """Return lane_buffer[index].sum(), and set that row to 0."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        pointer = _get_vector_pointer(context, builder, lane_buffer, *arguments)
        row = builder.load(pointer, align=4)
        builder.store(row.type(None), pointer, align=4)
        scalar = row.type.element
        return call_llvm_intrinsic(
            builder, "vector.reduce.fadd", scalar, scalar(0), row, fastmath=("reassoc",)
        )

    return lane_buffer.dtype(lane_buffer, types.intp), generate_code


@_define_block_intrinsic
def load_vector(_: Context, lane_buffer: types.Array, index: types.Integer) -> _Lowering:
    """Return lane_buffer[index] as a single-row block."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        vector = builder.load(
            _get_vector_pointer(context, builder, lane_buffer, *arguments), align=4
        )
        return cgutils.pack_array(builder, [vector])

    return SIMDBlockType(lane_buffer.dtype, 1)(lane_buffer, types.intp), generate_code


@_define_block_intrinsic
def load_slice(
    _: Context, array: types.Array, row: types.Integer, column: types.Integer
) -> _Lowering:
    """Return array[row, column : column + LANES] as a single-row block."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        first = _get_element_pointer(context, builder, array, *arguments)
        vector = ir.VectorType(context.get_value_type(array.dtype), LANES)
        pointer = builder.bitcast(first, vector.as_pointer())
        return cgutils.pack_array(builder, [builder.load(pointer, align=4)])

    return SIMDBlockType(array.dtype, 1)(array, types.intp, types.intp), generate_code


@_define_block_intrinsic
def shift_lanes(_: Context, vector: SIMDBlockType, first: types.Float) -> _Lowering:
    """Return the single-row block [first, *vector[:-1]]."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        order = ir.Constant(ir.VectorType(_INT32, LANES), [LANES, *range(LANES - 1)])
        row, first_vector = (
            extract_rows(builder, arguments[0])[0],
            splat_scalar(builder, arguments[1]),
        )
        return cgutils.pack_array(builder, [builder.shuffle_vector(row, first_vector, order)])

    return vector(vector, vector.dtype), generate_code


@_define_intrinsic
def has_value_below(_: Context, block: SIMDBlockType, limit: types.Float) -> _Lowering:
    """Return (block < limit).any()."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        limits, bit_mask = splat_scalar(builder, arguments[1]), ir.IntType(LANES)(0)
        for row in extract_rows(builder, arguments[0]):
            is_below = builder.fcmp_ordered("<", row, limits)
            bit_mask = builder.or_(bit_mask, builder.bitcast(is_below, bit_mask.type))
        return builder.icmp_unsigned("!=", bit_mask, bit_mask.type(0))

    return types.boolean(block, block.dtype), generate_code
