"""The pointers and SIMD vectors that kernels are written with.

These are declarations. `lowering` gives each its machine code, and only pointer arithmetic also
works in plain Python, where programs are laid out.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

_Item = TypeVar("_Item", int, float)


def _compiled(*operands: object) -> Any:
    raise TypeError("Only a compiled kernel can do this")


@dataclass(frozen=True)
class Pointer(Generic[_Item]):
    """An unchecked pointer. In a kernel, calling the class converts an address or a pointer."""

    address: Any
    dtype: ClassVar[str]
    item_size: ClassVar[int]

    def __add__(self, items: int) -> Self:
        return type(self)(self.address + int(items) * self.item_size)

    def __getitem__(self, index: int) -> _Item:
        item: _Item = _compiled(index)
        return item

    def __setitem__(self, index: int, item: float) -> None:
        _compiled(index, item)


class Doubles(Pointer[float]):
    dtype, item_size = "float64", 8


class Singles(Pointer[float]):
    dtype, item_size = "float32", 4


class Int64s(Pointer[int]):
    dtype, item_size = "int64", 8


class Int32s(Pointer[int]):
    dtype, item_size = "int32", 4


class Int16s(Pointer[int]):
    dtype, item_size = "int16", 2


class Int8s(Pointer[int]):
    dtype, item_size = "int8", 1


class Vector:
    """Lanes of doubles or 64-bit words, loaded from a pointer or repeated from one number.

    Operators work lane by lane, arithmetic on doubles and logic on words. A number on their right
    is repeated too.
    """

    lanes: ClassVar[int]

    def __init__(self, source: float | Doubles | Int64s) -> None:
        _compiled(source)

    __add__ = __sub__ = __mul__ = __truediv__ = __gt__ = __lt__ = _compiled
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _compiled


class Lanes4(Vector):
    lanes = 4


class Lanes8(Vector):
    lanes = 8


class Lanes16(Vector):
    lanes = 16


def store(target: Doubles | Int64s, vector: Vector) -> None:
    _compiled(target, vector)


def load_strided(source: Doubles, stride: int) -> Any:
    """Eight doubles, `stride` apart."""
    return _compiled(source, stride)


def store_strided(target: Doubles, stride: int, vector: Vector) -> None:
    _compiled(target, stride, vector)


def gather(table: Doubles, indices: Int8s) -> Any:
    """The table's entries at eight indices, each an unsigned byte."""
    return _compiled(table, indices)


def equal(vector: Vector, other: Vector | float) -> Any:
    return _compiled(vector, other)


def where(mask: Vector, chosen: Vector, other: Vector | float) -> Any:
    return _compiled(mask, chosen, other)


def at_least(vector: Vector, low: Vector) -> Any:
    """NaN stays NaN."""
    return _compiled(vector, low)


def count_true(mask: Vector) -> int:
    return int(_compiled(mask))


def multiply_add(vector: Vector, factor: Vector | float, addend: Vector | float) -> Any:
    """Fused where the processor can."""
    return _compiled(vector, factor, addend)


def square_root(vector: Vector) -> Any:
    return _compiled(vector)


def raise_exponent(vector: Vector, powers: Vector) -> Any:
    """Multiplies by 2 ** n, where n is the lowest 12 bits of each lane of `powers`."""
    return _compiled(vector, powers)


def invoke(kernel: int, start: int, rows: int, arguments: Int64s) -> None:
    """Calls the kernel at an address."""
    _compiled(kernel, start, rows, arguments)
