"""Elementwise arithmetic on SIMD blocks: +, −, ×, /, abs, min, max, sqrt and the functions below.

Scalars and single-row blocks broadcast as in NumPy. `min` and `max` return their second operand
where the first is NaN.
"""

import math
import operator
from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from uneven.kernels.block import (
    LANES,
    Block,
    SIMDBlockType,
    call_llvm_intrinsic,
    extract_rows,
    splat_scalar,
)

_FASTMATH_FLAGS = ("contract", "nsz")


def _register_block_operation(
    function: Callable[..., object], operation: Callable[..., ir.Value], arity: int
) -> None:
    """Make `function` apply `operation(builder, *vectors)` to each row of blocks."""

    class BlockTemplate(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, operands: Sequence[types.Type], _: object) -> Signature | None:
            blocks = [operand for operand in operands if isinstance(operand, SIMDBlockType)]
            return max(blocks, key=lambda block: block.row_count)(*operands) if blocks else None

    def generate_code(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        operands: Sequence[ir.Value],
    ) -> ir.Value:
        result_type = signature.return_type
        broadcast = [
            extract_rows(builder, operand) * (result_type.row_count // operand_type.row_count)
            if isinstance(operand_type, SIMDBlockType)
            else [
                splat_scalar(
                    builder, context.cast(builder, operand, operand_type, result_type.dtype)
                )
            ]
            * result_type.row_count
            for operand, operand_type in zip(operands, signature.args, strict=True)
        ]
        rows = [operation(builder, *row) for row in zip(*broadcast, strict=True)]
        return cgutils.pack_array(builder, rows)

    infer_global(function, types.Function(BlockTemplate))
    other_types = [types.Any] * (arity - 1)
    lower_builtin(function, SIMDBlockType, *other_types)(generate_code)
    if other_types:
        lower_builtin(function, types.Number, SIMDBlockType, *other_types[1:])(generate_code)


def _overload_for_blocks[Function: Callable[..., Block]](
    operation: Callable[..., ir.Value],
) -> Callable[[Function], Function]:
    """Return a decorator that registers `operation` as a function's block implementation.

    The body of the decorated function is the scalar implementation, which the CUDA kernel uses.
    """

    def register_function(function: Function) -> Function:
        _register_block_operation(function, operation, function.__code__.co_argcount)
        return function

    return register_function


def _emit_select_if_less(
    builder: ir.IRBuilder, a: ir.Value, b: ir.Value, if_true: ir.Value, if_false: ir.Value
) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), if_true, if_false)


def _make_llvm_emitter(name: str) -> Callable[..., ir.Value]:
    return lambda builder, a: call_llvm_intrinsic(builder, name, a.type, a)


_register_block_operation(abs, _make_llvm_emitter("fabs"), 1)
_register_block_operation(math.sqrt, _make_llvm_emitter("sqrt"), 1)
_register_block_operation(
    operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FASTMATH_FLAGS), 2
)
_register_block_operation(
    operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FASTMATH_FLAGS), 2
)
_register_block_operation(
    operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FASTMATH_FLAGS), 2
)
_register_block_operation(operator.truediv, lambda builder, a, b: builder.fdiv(a, b), 2)
_register_block_operation(min, lambda builder, a, b: _emit_select_if_less(builder, a, b, a, b), 2)
_register_block_operation(max, lambda builder, a, b: _emit_select_if_less(builder, b, a, a, b), 2)


@_overload_for_blocks(_emit_select_if_less)
def select_if_less(a: Block, b: Block, if_true: Block, if_false: Block) -> Block:
    return if_true if a < b else if_false


def _emit_divide_or_zero(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("==", b, b.type(None)), b, builder.fdiv(a, b))


@_overload_for_blocks(_emit_divide_or_zero)
def divide_or_zero(a: Block, b: Block) -> Block:
    return a / b if b else 0


@_overload_for_blocks(_make_llvm_emitter("rint"))
def round_to_nearest(a: Block) -> Block:
    return (a + 0.5) // 1


def _get_float_format(vector: ir.Value) -> tuple[ir.VectorType, int, int]:
    """Return the same-width integer vector type, the mantissa bit count and the exponent bias."""
    if vector.type.element == ir.FloatType():
        return ir.VectorType(ir.IntType(32), LANES), 23, 127
    return ir.VectorType(ir.IntType(64), LANES), 52, 1023


def _emit_exp2_neg_integer(builder: ir.IRBuilder, exponent: ir.Value) -> ir.Value:
    integer_type, mantissa_bits, bias = _get_float_format(exponent)
    max_exponent = exponent.type(bias - 27.0)  # Avoids subnormal results, which are slow.
    exponent = _emit_select_if_less(builder, exponent, max_exponent, exponent, max_exponent)
    # Adding 2^mantissa_bits puts an integer in the low bits; the shift moves it to the exponent.
    low_bits = builder.bitcast(
        builder.fsub(exponent.type(2.0**mantissa_bits + bias), exponent), integer_type
    )
    return builder.bitcast(builder.shl(low_bits, integer_type(mantissa_bits)), exponent.type)


@_overload_for_blocks(_emit_exp2_neg_integer)
def exp2_neg_integer(exponent: Block) -> Block:
    """Return 2^−exponent for an integer-valued `exponent` >= 0.

    On blocks, a very large or NaN `exponent` gives a negligible positive value.
    """
    return float(0.5**exponent)


def _emit_exp2_neg_fraction(builder: ir.IRBuilder, fraction: ir.Value) -> ir.Value:
    degree = 7 if _get_float_format(fraction)[1] == 23 else 12
    coefficients = [(-math.log(2)) ** k / math.factorial(k) for k in range(degree + 1)]
    total = fraction.type(coefficients.pop())
    for coefficient in reversed(coefficients):
        product = builder.fmul(total, fraction, flags=_FASTMATH_FLAGS)
        total = builder.fadd(product, fraction.type(coefficient), flags=_FASTMATH_FLAGS)
    return total


@_overload_for_blocks(_emit_exp2_neg_fraction)
def exp2_neg_fraction(fraction: Block) -> Block:
    """Return 2^−fraction for −0.5 <= `fraction` <= 0.5."""
    return float(0.5**fraction)


def _emit_exponent(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    integer_type, mantissa_bits, bias = _get_float_format(value)
    low_bits = builder.lshr(builder.bitcast(value, integer_type), integer_type(mantissa_bits))
    shifted = builder.or_(low_bits, builder.bitcast(value.type(2.0**mantissa_bits), integer_type))
    return builder.fsub(builder.bitcast(shifted, value.type), value.type(2.0**mantissa_bits + bias))


@_overload_for_blocks(_emit_exponent)
def extract_exponent(value: Block) -> Block:
    return math.floor(math.log2(value))


def _emit_mantissa(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    integer_type, mantissa_bits, bias = _get_float_format(value)
    mantissa = builder.and_(
        builder.bitcast(value, integer_type), integer_type(2**mantissa_bits - 1)
    )
    return builder.bitcast(builder.or_(mantissa, integer_type(bias << mantissa_bits)), value.type)


@_overload_for_blocks(_emit_mantissa)
def extract_mantissa(value: Block) -> Block:
    return float(value / 2.0 ** extract_exponent(value))
