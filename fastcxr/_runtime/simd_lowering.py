"""How Numba compiles the functions of `simd`: as LLVM vector instructions, for any CPU."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from fastcxr._runtime import simd

_BYTE, _I32, _I64, _I128 = map(ir.IntType, (8, 32, 64, 128))


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"Vector({element}, {width})")


class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


register_model(VectorType)(VectorModel)


def _define(function: Any, result: Callable[..., Any], *accepts: Any) -> Callable[[Any], None]:
    """Register an emitter for `function`; `result` maps argument types to the result's type."""

    @functools.wraps(result)  # Numba reads the number of arguments from the signature
    def typer(*args: Any) -> Any:
        return result(*args) if all(map(isinstance, args, accepts)) else None

    def register(emit: Any) -> None:
        type_callable(function)(lambda _: typer)
        lower_builtin(function, *accepts)(emit)

    return register


def _address(context: Any, builder: Any, sig: Any, args: Any, width: int) -> Any:
    """A pointer to `width` elements at array[start], checked when bounds checks are on."""
    array = context.make_array(sig.args[0])(context, builder, args[0])
    start = context.cast(builder, args[1], sig.args[1], types.intp)
    if width and context.enable_boundscheck:
        for position in (start, builder.add(start, _I64(width - 1))):
            with builder.if_then(builder.icmp_unsigned(">=", position, array.nitems), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    return builder.gep(array.data, [start])


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(lanes))


@_define(
    simd.splat,
    lambda value, width: VectorType(types.unliteral(value), width.literal_value),
    types.Number,
    types.IntegerLiteral,
)
def _splat(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    empty = context.get_value_type(sig.return_type)(ir.Undefined)
    first = builder.insert_element(empty, args[0], _I32(0))
    return _shuffle(builder, first, empty, [0] * sig.return_type.width)


@_define(
    simd.load,
    lambda array, _, width: (
        VectorType(array.dtype, width.literal_value) if array.layout == "C" else None
    ),
    types.Array,
    types.Integer,
    types.IntegerLiteral,
)
def _load(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer = _address(context, builder, sig, args, sig.return_type.width)
    vector = context.get_value_type(sig.return_type)
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


@_define(
    simd.store,
    lambda array, _, vector: (
        types.none
        if array.layout == "C" and array.mutable and array.dtype == vector.element
        else None
    ),
    types.Array,
    types.Integer,
    VectorType,
)
def _store(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer = _address(context, builder, sig, args, sig.args[2].width)
    builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=1)
    return context.get_dummy_value()


@_define(
    simd.convert,
    lambda vector, dtype: VectorType(dtype.instance_type, vector.width),
    VectorType,
    types.NumberClass,
)
def _convert(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    source, target = sig.args[0].element, sig.return_type.element
    result = context.get_value_type(sig.return_type)
    if result == args[0].type:
        return args[0]
    if isinstance(source, types.Float):
        return builder.fpext(args[0], result)
    if isinstance(target, types.Float):
        return (builder.sitofp if source.signed else builder.uitofp)(args[0], result)
    return (builder.sext if source.signed else builder.zext)(args[0], result)


def _with_twice_the_bits(vector: VectorType) -> VectorType:
    return VectorType(types.Integer.from_bitwidth(2 * vector.element.bitwidth, False), vector.width)


@_define(simd.widen, _with_twice_the_bits, VectorType)
def _widen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    bits, width = sig.args[0].element.bitwidth, sig.args[0].width
    of_pairs = ir.VectorType(ir.IntType(2 * bits), width // 2)
    pairs = builder.bitcast(args[0], of_pairs)  # Numba's machines are all little-endian
    even = builder.and_(pairs, of_pairs([2**bits - 1] * of_pairs.count))
    odd = builder.lshr(pairs, of_pairs([bits] * of_pairs.count))
    return _shuffle(builder, even, odd, list(range(width)))


@_define(
    simd.reinterpret,
    lambda vector, dtype: VectorType(dtype.instance_type, vector.width),
    VectorType,
    types.NumberClass,
)
def _reinterpret(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(sig.return_type))


@_define(simd.clip, lambda a, b, c: a if a == b == c else None, VectorType, VectorType, VectorType)
def _clip(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    vector, low, high = args
    vector = builder.select(builder.fcmp_ordered("<", vector, low), low, vector)
    return builder.select(builder.fcmp_ordered(">", vector, high), high, vector)


def _twice_as_wide(first: VectorType, second: VectorType) -> VectorType | None:
    return VectorType(first.element, 2 * first.width) if first == second else None


@_define(simd.join, _twice_as_wide, VectorType, VectorType)
def _join(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return _shuffle(builder, args[0], args[1], list(range(sig.return_type.width)))


@_define(simd.interleave, _twice_as_wide, VectorType, VectorType)
def _interleave(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    width = sig.args[0].width
    lanes = [lane + side for lane in range(width) for side in (0, width)]
    return _shuffle(builder, args[0], args[1], lanes)


@_define(simd.differing, lambda a, b: types.uint64 if a == b else None, VectorType, VectorType)
def _differing(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    is_float = isinstance(sig.args[0].element, types.Float)
    lanes = (builder.fcmp_unordered if is_float else builder.icmp_unsigned)("!=", *args)
    return builder.zext(builder.bitcast(lanes, ir.IntType(sig.args[0].width)), _I64)


@_define(simd.count_ones, lambda bits: types.int64 if bits == types.uint64 else None, types.Integer)
def _count_ones(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.ctpop(args[0])


@_define(simd.lowest_bit, lambda bits: types.int64 if bits == types.uint64 else None, types.Integer)
def _lowest_bit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.cttz(args[0], ir.IntType(1)(0))  # with this flag, it is defined for 0


@_define(simd.prefetch, lambda array, start: types.none, types.Array, types.Integer)
def _prefetch(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer = builder.bitcast(_address(context, builder, sig, args, 0), _BYTE.as_pointer())
    prototype = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
    intrinsic = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=prototype)
    read, keep_in_all_levels, data = _I32(0), _I32(3), _I32(1)
    builder.call(intrinsic, [pointer, read, keep_in_all_levels, data])
    return context.get_dummy_value()


@_define(
    simd.array_at, lambda _, like: like if like.layout == "C" else None, types.Integer, types.Array
)
def _array_at(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    array = context.make_array(sig.return_type)(context, builder, args[1])
    array.data = builder.inttoptr(args[0], array.data.type)
    if context.enable_nrt:  # it shares the owner of `like`
        context.nrt.incref(builder, sig.return_type, args[1])
    return array._getvalue()


@_define(
    simd.multiply_wide,
    lambda a, b: types.UniTuple(types.uint64, 2) if a == b == types.uint64 else None,
    types.Integer,
    types.Integer,
)
def _multiply_wide(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    product = builder.mul(builder.zext(args[0], _I128), builder.zext(args[1], _I128))
    halves = [builder.trunc(builder.lshr(product, _I128(shift)), _I64) for shift in (64, 0)]
    return context.make_tuple(builder, sig.return_type, halves)


def _arithmetic(function: Any, instruction: str) -> None:
    @_define(function, lambda a, b: a if a == b else None, VectorType, VectorType)
    def _emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        prefix = "f" if isinstance(sig.return_type.element, types.Float) else ""
        return getattr(builder, prefix + instruction)(*args)


for _function, _instruction in [
    (operator.add, "add"),
    (operator.iadd, "add"),
    (operator.sub, "sub"),
    (operator.mul, "mul"),
    (operator.truediv, "div"),
    (operator.and_, "and_"),
    (operator.or_, "or_"),
    (operator.rshift, "lshr"),
]:
    _arithmetic(_function, _instruction)
