"""Teaches numba the primitives, as portable LLVM vector instructions."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from dbautoml.scoring.native import primitives as p

WORD = ir.IntType(64)
# Every kernel's entry point: the tile's first row, its number of rows, and the arguments.
ENTRY = ir.FunctionType(ir.VoidType(), [WORD, WORD, WORD.as_pointer()])

_LANE = ir.IntType(32)
_ELEMENTS = {types.float64: ir.DoubleType(), types.int64: WORD, types.bool_: ir.IntType(1)}
_INSTRUCTIONS = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
    operator.lshift: "shl",
    operator.rshift: "lshr",
}
_Emit = Callable[..., Any]


class VectorType(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        self.llvm = ir.VectorType(_ELEMENTS[element], lanes)
        super().__init__(f"vector({element}, {lanes})")


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
_DOUBLES = VectorType(types.float64, 8)


def pointer_type(pointer: type[p.Pointer[Any]]) -> Any:
    return types.CPointer(getattr(types, pointer.dtype))


def _primitive(function: Any, result: Callable[..., Any], *kinds: Any) -> Callable[[_Emit], _Emit]:
    """Types a function, and lowers it with `emit(builder, result's LLVM type, *values)`."""

    def register(emit: _Emit) -> _Emit:
        def typer(first: Any, second: Any = None, third: Any = None, fourth: Any = None) -> Any:
            given = [kind for kind in (first, second, third, fourth) if kind is not None]
            fits = len(given) == len(kinds) and all(map(isinstance, given, kinds))
            return result(*given) if fits else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(builder, context.get_value_type(signature.return_type), *values)
            return context.get_dummy_value() if signature.return_type == types.none else value

        type_callable(function)(lambda context: typer)
        lower_builtin(function, *kinds)(lower)
        return emit

    return register


def _first(first: Any, *others: Any) -> Any:
    return first


def _nothing(*kinds: Any) -> Any:
    return types.none


def _mask(vector: VectorType, other: Any) -> VectorType:
    return VectorType(types.bool_, vector.lanes)


def _spread(builder: Any, kind: Any, value: Any) -> Any:
    """A vector of the kind, from a vector, a pointer or a number."""
    if isinstance(value.type, ir.VectorType):
        return value
    if isinstance(value.type, ir.PointerType):
        return builder.load(builder.bitcast(value, kind.as_pointer()), align=1, typ=kind)
    first = builder.insert_element(kind(ir.Undefined), value, _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, kind.count)(None))


def _intrinsic(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _from_lanes(builder: Any, address: Callable[[int], Any]) -> Any:
    vector = _DOUBLES.llvm(ir.Undefined)
    for lane in range(_DOUBLES.lanes):
        vector = builder.insert_element(vector, builder.load(address(lane)), _LANE(lane))
    return vector


def _register_pointer(pointer: type[p.Pointer[Any]]) -> None:
    def result(source: Any) -> Any:
        return pointer_type(pointer)

    _primitive(pointer, result, types.Integer)(lambda b, kind, value: b.inttoptr(value, kind))
    _primitive(pointer, result, types.CPointer)(lambda b, kind, value: b.bitcast(value, kind))


def _register_vector(vector: type[p.Vector]) -> None:
    def result(source: Any) -> VectorType:
        is_double = getattr(source, "dtype", source) == types.float64
        return VectorType(types.float64 if is_double else types.int64, vector.lanes)

    _primitive(vector, result, types.Type)(_spread)


def _register_operator(function: Any, instruction: str) -> None:
    @_primitive(function, _first, VectorType, types.Type)
    def emit(builder: Any, kind: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, _spread(builder, kind, right))


def _register_comparison(function: Any, sign: str) -> None:
    @_primitive(function, _mask, VectorType, types.Type)
    def emit(builder: Any, kind: Any, left: Any, right: Any) -> Any:
        return builder.fcmp_ordered(sign, left, _spread(builder, left.type, right))


for _pointer in p.Pointer.__subclasses__():
    _register_pointer(_pointer)
for _vector in p.Vector.__subclasses__():
    _register_vector(_vector)
for _function, _instruction in _INSTRUCTIONS.items():
    _register_operator(_function, _instruction)
_register_comparison(operator.gt, ">")
_register_comparison(operator.lt, "<")
_register_comparison(p.equal, "==")


@_primitive(operator.add, _first, types.CPointer, types.Integer)
def _advance(builder: Any, kind: Any, pointer: Any, items: Any) -> Any:
    return builder.gep(pointer, [items])


@_primitive(p.store, _nothing, types.CPointer, VectorType)
def _store(builder: Any, kind: Any, target: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(target, vector.type.as_pointer()), align=1)


@_primitive(p.load_strided, lambda *kinds: _DOUBLES, types.CPointer, types.Integer)
def _load_strided(builder: Any, kind: Any, source: Any, stride: Any) -> Any:
    return _from_lanes(builder, lambda lane: builder.gep(source, [builder.mul(stride, WORD(lane))]))


@_primitive(p.store_strided, _nothing, types.CPointer, types.Integer, VectorType)
def _store_strided(builder: Any, kind: Any, target: Any, stride: Any, vector: Any) -> None:
    for lane in range(vector.type.count):
        address = builder.gep(target, [builder.mul(stride, WORD(lane))])
        builder.store(builder.extract_element(vector, _LANE(lane)), address)


@_primitive(p.gather, lambda *kinds: _DOUBLES, types.CPointer, types.CPointer)
def _gather(builder: Any, kind: Any, table: Any, indices: Any) -> Any:
    # Separate loads beat the gather instruction on most processors that have one.
    def address(lane: int) -> Any:
        index = builder.load(builder.gep(indices, [WORD(lane)]))
        return builder.gep(table, [builder.zext(index, WORD)])

    return _from_lanes(builder, address)


@_primitive(p.where, lambda mask, chosen, other: chosen, VectorType, VectorType, types.Type)
def _where(builder: Any, kind: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return builder.select(mask, chosen, _spread(builder, kind, other))


@_primitive(p.at_least, _first, VectorType, VectorType)
def _at_least(builder: Any, kind: Any, vector: Any, low: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", vector, low), low, vector)


@_primitive(p.count_true, lambda mask: types.int64, VectorType)
def _count_true(builder: Any, kind: Any, mask: Any) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), WORD))


@_primitive(p.multiply_add, _first, VectorType, types.Type, types.Type)
def _multiply_add(builder: Any, kind: Any, *operands: Any) -> Any:
    vectors = (_spread(builder, kind, operand) for operand in operands)
    return _intrinsic(builder, f"llvm.fmuladd.v{kind.count}f64", *vectors)


@_primitive(p.square_root, _first, VectorType)
def _square_root(builder: Any, kind: Any, vector: Any) -> Any:
    return _intrinsic(builder, f"llvm.sqrt.v{kind.count}f64", vector)


@_primitive(p.raise_exponent, _first, VectorType, VectorType)
def _raise_exponent(builder: Any, kind: Any, vector: Any, powers: Any) -> Any:
    words = ir.VectorType(WORD, kind.count)
    exponents = builder.shl(builder.bitcast(powers, words), _spread(builder, words, WORD(52)))
    return builder.bitcast(builder.add(builder.bitcast(vector, words), exponents), kind)


@_primitive(p.invoke, _nothing, types.Integer, types.Integer, types.Integer, types.CPointer)
def _invoke(builder: Any, kind: Any, address: Any, *arguments: Any) -> None:
    builder.call(builder.inttoptr(address, ENTRY.as_pointer()), arguments)
