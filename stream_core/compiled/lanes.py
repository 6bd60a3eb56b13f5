"""Sixteen numbers that compiled code works on at once.

Lanes are LLVM vectors, which become whatever the CPU has: one AVX-512 register, two of AVX2 or four of NEON.
They take + - * / & and comparisons, with each other or with a scalar. `minimum`, `maximum` and `root` take
plain scalars too, so one piece of geometry serves both. `load_half` and `as_half` give vectors of eight.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from stream_core.compiled.arrays import CACHE_LINE
from stream_core.compiled.indexing import address_of
from stream_core.compiled.jit import inline

LANES, HALF = 16, 8
type Lanes = Any

_INT32 = ir.IntType(32)
_operation: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def whole_lanes(count: int) -> int:
    """`count`, rounded up to a multiple of LANES."""
    return -(-count // LANES) * LANES


class _LanesType(types.Type):
    def __init__(self, dtype: Any, width: int = LANES) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.width))  # type: ignore[no-untyped-call]


def _common(*operands: Any) -> Any:
    return next((operand for operand in operands if isinstance(operand, _LanesType)), operands[0])


def _is_float(operand: Any) -> bool:
    return isinstance(getattr(operand, "dtype", operand), types.Float)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(picks)), picks))


def _coerce(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if isinstance(given, _LanesType) or not isinstance(wanted, _LanesType):
        return context.cast(builder, value, given, wanted)
    blank = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    single = builder.insert_element(blank, context.cast(builder, value, given, wanted.dtype), _INT32(0))
    return _shuffle(builder, single, blank, [0] * wanted.width)


def _call(builder: Any, name: str, operand: Any) -> Any:
    element = getattr(operand.type, "element", operand.type)
    suffix = (f"v{operand.type.count}" if element is not operand.type else "") + element.intrinsic_name
    declared = ir.FunctionType(operand.type, [operand.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}.{suffix}"), [operand])


def _compare(builder: Any, symbol: str, a: Any, b: Any, floats: bool) -> Any:
    return builder.fcmp_ordered(symbol, a, b) if floats else builder.icmp_signed(symbol, a, b)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b, floats: builder.select(_compare(builder, symbol, a, b, floats), a, b)


def _pick_by_bits(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any, _: bool) -> Any:
        integers = ir.VectorType(ir.IntType(32 if a.type.element == ir.FloatType() else 64), a.type.count)
        pair = builder.bitcast(a, integers), builder.bitcast(b, integers)
        return builder.bitcast(_pick(symbol)(builder, *pair, False), a.type)

    return emit


def _unary(name: str) -> Callable[..., Any]:
    def typed(_: Any, a: Any) -> Any:
        return a(a), lambda context, builder, signature, values: _call(builder, name, values[0])

    return _operation(typed)


def _lane_wise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common(*signature.args)
        pair = (_coerce(context, builder, *given, common) for given in zip(values, signature.args, strict=True))
        return emit(builder, *pair, _is_float(common))

    return generate


def _binary(emit: Callable[..., Any]) -> Callable[..., Any]:
    def typed(_: Any, a: Any, b: Any) -> Any:
        return _common(a, b)(a, b), _lane_wise(emit)

    return _operation(typed)


def _fold(builder: Any, emit: Callable[..., Any], lanes: Any, floats: bool) -> Any:
    for half in (8, 4, 2, 1)[lanes.type.count == HALF :]:
        other = _shuffle(builder, lanes, lanes, [lane ^ half for lane in range(lanes.type.count)])
        lanes = emit(builder, lanes, other, floats)
    return builder.extract_element(lanes, _INT32(0))


def _reduction(emit: Callable[..., Any]) -> Callable[..., Any]:
    def typed(_: Any, lanes: Any) -> Any:
        return lanes.dtype(lanes), lambda _, builder, __, values: _fold(builder, emit, values[0], _is_float(lanes))

    return _operation(typed)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any, floats: bool) -> Any:
        return getattr(builder, f"f{name}")(a, b, flags=["contract"]) if floats else getattr(builder, name)(a, b)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b, floats: _compare(builder, symbol, a, b, floats)


def _overload(emit: Callable[..., Any], *operators: Any, is_mask: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        if not isinstance(common := _common(a, b), _LanesType):
            return None
        return _LanesType(types.boolean, common.width) if is_mask else common

    for symbol in operators:
        type_callable(symbol)(lambda _: typer)
        for operands in (_LanesType, _LanesType), (_LanesType, types.Any), (types.Any, _LanesType):
            lower_builtin(symbol, *operands)(_lane_wise(emit))


_overload(_arithmetic("add"), operator.add, operator.iadd)
_overload(_arithmetic("sub"), operator.sub, operator.isub)
_overload(_arithmetic("mul"), operator.mul)
_overload(_arithmetic("div"), operator.truediv)
_overload(lambda builder, a, b, _: builder.and_(a, b), operator.and_)
_overload(_comparison("!="), operator.ne, is_mask=True)
_overload(_comparison("<"), operator.lt, is_mask=True)
_overload(_comparison("<="), operator.le, is_mask=True)
_overload(_comparison(">"), operator.gt, is_mask=True)
_overload(_comparison(">="), operator.ge, is_mask=True)

# Where the first operand is NaN, these two give the second.
minimum = _binary(_pick("<"))
maximum = _binary(_pick(">"))
# For lanes. Two floats of which neither is NaN and at most one negative, compare as their bits do, which is quicker.
lesser_cost = _binary(_pick_by_bits("<"))
greater_cost = _binary(_pick_by_bits(">"))
least = _reduction(_pick("<"))
greatest = _reduction(_pick(">"))
total = _reduction(lambda builder, a, b, _: builder.fadd(a, b))
root = _unary("sqrt")
magnitude = _unary("fabs")
rounded = _unary("rint")


def _lanes_address(context: Any, builder: Any, signature: Any, values: Any, lanes: _LanesType) -> Any:
    address = address_of(context, builder, signature.args, values, lanes.width)
    return builder.bitcast(address, context.get_value_type(lanes).as_pointer())


@_operation
def load_like(_: Any, array: Any, index: Any, other: Any) -> Any:
    """As many consecutive elements of a C-contiguous array as `other` has lanes."""
    return _load_of(array, other.width, index, other)


def _load_of(array: Any, width: int, *arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_lanes_address(context, builder, signature, values, signature.return_type), align=1)

    return (_LanesType(array.dtype, width)(array, *arguments), generate) if array.layout == "C" else None


def _loader(width: int) -> Callable[..., Any]:
    def typed(_: Any, array: Any, index: Any) -> Any:
        return _load_of(array, width, index)

    return _operation(typed)


load, load_half = _loader(LANES), _loader(HALF)


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if not isinstance(given, _LanesType) or given == wanted:
        return _coerce(context, builder, value, given, wanted)
    if _is_float(given) and _is_float(wanted):
        emit = builder.fptrunc if wanted.dtype == types.float32 else builder.fpext
    else:
        emit = builder.fptosi if _is_float(given) else builder.sitofp
    return emit(value, context.get_value_type(wanted))


@_operation
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write consecutive elements, converted to the array's type. A scalar is written sixteen times."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        wanted = _LanesType(array.dtype, getattr(lanes, "width", LANES))
        value = _convert(context, builder, values[2], lanes, wanted)
        builder.store(value, _lanes_address(context, builder, signature, values, wanted), align=1)

    return (types.void(array, index, lanes), generate) if array.layout == "C" else None


@_operation
def local_row(_: Any, vectors: Any, dtype: Any) -> Any:
    """An array of one row, a constant number of vectors long, which lasts until the calling function returns.

    If every index into it is a constant too, the compiler keeps it in registers.
    """
    if not isinstance(vectors, types.IntegerLiteral):
        return None
    row, length = types.Array(dtype.dtype, 2, "C"), vectors.literal_value * LANES

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element, array = context.get_value_type(dtype.dtype), context.make_array(row)(context, builder)
        memory = builder.bitcast(cgutils.alloca_once(builder, ir.ArrayType(element, length)), element.as_pointer())
        size = context.get_abi_sizeof(element)
        shape, strides = ([cgutils.intp_t(n) for n in pair] for pair in ((1, length), (length * size, size)))
        context.populate_array(array, data=memory, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()

    return row(vectors, dtype), generate


def _fetch_line(builder: Any, address: Any) -> None:
    declared = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), _INT32(0), _INT32(3), _INT32(1)])


@_operation
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line of an element that will soon be needed. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _fetch_line(builder, address_of(context, builder, signature.args, values, 0))

    return types.void(array, index), generate


@_operation
def _prefetch_past(_: Any, array: Any, index: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(address_of(context, builder, signature.args, values, 0), cgutils.voidptr_t)
        _fetch_line(builder, builder.gep(address, [values[2]]))

    return types.void(array, index, types.intp), generate


@inline
def prefetch_row(table: Any, row: int) -> None:
    """Start fetching a row, or the beginning of a long one, after which the CPU goes on by itself."""
    for offset in range(0, min(table.strides[0] + CACHE_LINE - 1, 16 * CACHE_LINE), CACHE_LINE):
        _prefetch_past(table, row, offset)


def _converter(width: int) -> Callable[..., Any]:
    """Makes a function that puts a scalar in every lane, or lanes in another type. Floats are cut towards zero."""

    def typed(_: Any, value: Any, dtype: Any) -> Any:
        wanted = _LanesType(dtype.dtype, width)
        return wanted(value, dtype), lambda context, builder, _, given: _convert(
            context, builder, given[0], value, wanted
        )

    return _operation(typed)


as_lanes, as_half = _converter(LANES), _converter(HALF)


@_operation
def lane_numbers(_: Any, dtype: Any) -> Any:
    """0, 1, ... 15."""
    wanted = _LanesType(dtype.dtype)
    return wanted(dtype), lambda context, *_: ir.Constant(context.get_value_type(wanted), list(range(LANES)))


@_operation
def lane(_: Any, lanes: Any, number: Any) -> Any:
    """The value in one lane."""
    return lanes.dtype(lanes, number), lambda context, builder, _, values: builder.extract_element(*values)


@_operation
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where a comparison held, and `otherwise` in the rest."""
    common = _common(chosen, otherwise)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pair = (_coerce(context, builder, values[side], signature.args[side], common) for side in (1, 2))
        return builder.select(values[0], *pair)

    return common(mask, chosen, otherwise), generate


@_operation
def bits(_: Any, mask: Any) -> Any:
    """A comparison as an integer, with lane 0 as its lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.width)), ir.IntType(64))

    return types.int64(mask), generate


@inline
def first_bits(count: int) -> int:
    """The bits of the first `count` lanes, or of all if there are fewer."""
    return (1 << min(count, LANES)) - 1


@_operation
def first_lane(_: Any, set_bits: Any) -> Any:
    """The number of the lowest bit that is set."""
    return set_bits(set_bits), lambda context, builder, _, values: builder.cttz(values[0], cgutils.false_bit)


@_operation
def least_lane(_: Any, costs: Any) -> Any:
    """The number of the least of sixteen float32 that are not negative, or of an earlier one within two millionths."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(_INT32, LANES)
        rough = builder.and_(builder.bitcast(values[0], integers), integers([-LANES] * LANES))
        marked = _fold(builder, _pick("<"), builder.or_(rough, integers(list(range(LANES)))), False)
        return builder.zext(builder.and_(marked, _INT32(LANES - 1)), cgutils.intp_t)

    return (types.intp(costs), generate) if costs == _LanesType(types.float32) else None


@_operation
def shifted(_: Any, lanes: Any, places: Any, entering: Any) -> Any:
    """Lanes moved up by a constant number of places, with the scalar `entering` in the vacated ones."""
    if not isinstance(places, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        below = _coerce(context, builder, values[2], entering, lanes)
        return _shuffle(builder, below, values[0], [lanes.width - places.literal_value + i for i in range(lanes.width)])

    return lanes(lanes, places, entering), generate


@_operation
def pulled(_: Any, lanes: Any, entering: Any) -> Any:
    """Lanes moved down by one place, with the scalar `entering` in the last."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        above = _coerce(context, builder, values[1], entering, lanes)
        return _shuffle(builder, values[0], above, list(range(1, LANES + 1)))

    return lanes(lanes, entering), generate
