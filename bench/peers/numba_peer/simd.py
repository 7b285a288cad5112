"""Operations on 16 consecutive elements that LLVM does not find by itself, in portable IR.

Arrays are contiguous, offsets count elements, and nothing is bounds-checked.
"""

from collections.abc import Callable
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

LANES = 16
I16, I32 = ir.IntType(16), ir.IntType(32)
Type: TypeAlias = types.Type
Lowering = tuple[object, Callable[..., ir.Value]]


def _lowering(signature: object, emit: Callable[..., ir.Value | None]) -> Lowering:
    """`emit` takes the builder and the arguments, each array as a pointer to its data."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, sig: Signature, args: list
    ) -> ir.Value:
        values = [
            context.make_array(kind)(context, builder, arg).data
            if isinstance(kind, types.Array)
            else arg
            for kind, arg in zip(sig.args, args, strict=True)
        ]
        result = emit(builder, *values)
        return context.get_dummy_value() if result is None else result

    return signature, generate


def _address(b: ir.IRBuilder, data: ir.Value, offset: ir.Value) -> ir.Value:
    return b.bitcast(b.gep(data, [offset]), ir.VectorType(data.type.pointee, LANES).as_pointer())


def _load(b: ir.IRBuilder, data: ir.Value, offset: ir.Value) -> ir.Value:
    return b.load(_address(b, data, offset), align=4)


def _stream(b: ir.IRBuilder, data: ir.Value, offset: ir.Value, value: ir.Value) -> None:
    """Writes a whole, aligned cache line without reading it first."""
    store = b.store(value, _address(b, data, offset), align=64)
    store.set_metadata("nontemporal", b.module.add_metadata([I32(1)]))


def _shuffle(b: ir.IRBuilder, low: ir.Value, high: ir.Value, lanes: list[int]) -> ir.Value:
    return b.shuffle_vector(low, high, ir.VectorType(I32, LANES)(lanes))


def _splat(b: ir.IRBuilder, value: ir.Value) -> ir.Value:
    one = b.insert_element(ir.VectorType(value.type, LANES)(None), value, I32(0))
    return _shuffle(b, one, one, [0] * LANES)


@intrinsic
def prefetch(_: object, array: Type, i: Type) -> Lowering:
    """Starts loading the line at array[i] into cache; `i` may be out of bounds."""

    def emit(b: ir.IRBuilder, array: ir.Value, i: ir.Value) -> None:
        address = b.bitcast(b.gep(array, [i]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(b.module, kind, "llvm.prefetch.p0")
        b.call(function, [address, I32(0), I32(2), I32(1)])

    return _lowering(types.void(array, types.intp), emit)


@intrinsic
def stream_line(_: object, source: Type, i: Type, target: Type, j: Type) -> Lowering:
    """Copies source[i:] to the cache line at target[j]."""

    def emit(b: ir.IRBuilder, source: ir.Value, i: ir.Value, target: ir.Value, j: ir.Value) -> None:
        _stream(b, target, j, _load(b, source, i))

    return _lowering(types.void(source, types.intp, target, types.intp), emit)


@intrinsic
def add_line(_: object, source: Type, i: Type, target: Type, j: Type) -> Lowering:
    """Adds the floats at source[i:] to those at target[j:]."""

    def emit(b: ir.IRBuilder, source: ir.Value, i: ir.Value, target: ir.Value, j: ir.Value) -> None:
        b.store(b.fadd(_load(b, source, i), _load(b, target, j)), _address(b, target, j), align=4)

    return _lowering(types.void(source, types.intp, target, types.intp), emit)


@intrinsic
def scan_line(_: object, source: Type, target: Type, i: Type, carry: Type) -> Lowering:
    """Writes carry + the prefix sums of source[i:] to the cache line at target[i]."""

    def emit(
        b: ir.IRBuilder, source: ir.Value, target: ir.Value, i: ir.Value, carry: ir.Value
    ) -> ir.Value:
        sums = _load(b, source, i)
        for shift in (1, 2, 4, 8):
            lanes = [LANES + lane - shift for lane in range(LANES)]
            sums = b.add(sums, _shuffle(b, sums.type(None), sums, lanes))
        _stream(b, target, i, b.add(sums, _splat(b, carry)))
        return b.add(carry, b.extract_element(sums, I32(LANES - 1)))

    return _lowering(types.int32(source, target, types.intp, types.int32), emit)


@intrinsic
def compress_line(_: object, source: Type, i: Type, limit: Type, target: Type, j: Type) -> Lowering:
    """Packs the elements of source[i:] above `limit` into target[j:] and counts them.

    Overwrites all 16 elements of the target.
    """

    def emit(b: ir.IRBuilder, *args: ir.Value) -> ir.Value:
        source, i, limit, target, j = args
        values = _load(b, source, i)
        mask = b.fcmp_ordered(">", values, _splat(b, limit))
        kind = ir.FunctionType(values.type, [values.type, mask.type, values.type])
        name = "llvm.experimental.vector.compress.v16f32"
        compress = cgutils.get_or_insert_function(b.module, kind, name)
        b.store(b.call(compress, [values, mask, values]), _address(b, target, j), align=4)
        return b.zext(b.ctpop(b.bitcast(mask, I16)), j.type)

    return _lowering(types.intp(source, types.intp, types.float32, target, types.intp), emit)


@intrinsic
def transpose_lines(
    _: object, source: Type, i: Type, i_step: Type, target: Type, j: Type, j_step: Type
) -> Lowering:
    """Transposes the 16 lines at source[i::i_step] into the lines at target[j::j_step]."""

    def emit(b: ir.IRBuilder, *args: ir.Value) -> None:
        source, i, i_step, target, j, j_step = args
        half = LANES // 2
        lines = [_load(b, source, b.add(i, b.mul(i_step, i.type(n)))) for n in range(LANES)]
        zips = [[s + n // 2 + n % 2 * LANES for n in range(LANES)] for s in (0, half)]
        for _ in range(4):
            lines = [_shuffle(b, lines[n], lines[n + half], z) for n in range(half) for z in zips]
        for n, line in enumerate(lines):
            b.store(line, _address(b, target, b.add(j, b.mul(j_step, j.type(n)))), align=4)

    index = types.intp
    return _lowering(types.void(source, index, index, target, index, index), emit)
