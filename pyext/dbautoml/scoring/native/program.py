"""A list of kernel calls, and the memory in which one thread runs it."""

import math
import mmap
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.model import Floats
from dbautoml.scoring.native import library
from dbautoml.scoring.native.kernels import tiles
from dbautoml.scoring.native.kernels.tiles import TILE
from dbautoml.scoring.native.primitives import Doubles, Pointer

_Pointer = TypeVar("_Pointer", bound=Pointer[Any])
PythonStep = Callable[["Workspace", int], None]

ANY_ROWS = range(1, TILE + 1)
_CACHE_LINE = 64


def padded(size: int) -> int:
    """Rounded up to whole vectors of eight doubles."""
    return -(-size // 8) * 8


def hash_slots(keys: int) -> int:
    """A power of two that leaves a hash table at most a quarter full, or half for a large one."""
    return 1 << ((4 if keys < 2**14 else 2) * keys).bit_length()


def aligned_zeros(*shape: int) -> Floats:
    """Vectors that straddle cache lines load at half the speed."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE // 8)
    first = -_address(memory) % _CACHE_LINE // 8
    return memory[first : first + size].reshape(shape)


@dataclass(frozen=True)
class Matrix:
    """Scratch memory with `size` numbers for each row of a tile."""

    start: Doubles
    size: int
    stride: int


class Program:
    """Arrays that steps are given stay in place. Pointers are offsets into scratch memory."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.scratch_words: list[int] = []
        self.scratch_bytes = 0
        # Where compiled code stops for a step in Python, the word at which it goes on.
        self.python_steps: list[tuple[PythonStep, int]] = []
        self._arrays: dict[int, NDArray[Any]] = {}
        self._used = 0

    @property
    def nbytes(self) -> int:
        arrays = sum(array.nbytes for array in self._arrays.values())
        return arrays + 48 * len(self.words) + self.scratch_bytes

    def reserve(self, kind: type[_Pointer], count: int) -> _Pointer:
        pointer = kind(self._used)
        self._used += -(-count * kind.item_size // _CACHE_LINE) * _CACHE_LINE
        self.scratch_bytes = max(self.scratch_bytes, self._used)
        return pointer

    def matrix(self, size: int) -> Matrix:
        # An odd number of cache lines to a row spreads a column over all of the cache's sets.
        stride = padded(size) | 8
        return Matrix(self.reserve(Doubles, TILE * stride), size, stride)

    @contextmanager
    def temporaries(self) -> Iterator[None]:
        """Scratch memory reserved inside this block is used again after it."""
        used = self._used
        yield
        self._used = used

    def add(self, kernel: library.Kernel, *arguments: Any, rows: range = ANY_ROWS) -> None:
        kinds = [k for name, k in library.parameters(kernel).items() if name not in library.TILED]
        length = tiles.ARGUMENTS + len(kinds)
        self.words += [library.address(kernel), length, rows.start, rows.stop - 1]
        for kind, argument in zip(kinds, arguments, strict=True):
            self.words.append(self._word(kind, argument))

    def add_python(self, step: PythonStep) -> None:
        self.words.append(0)
        self.python_steps.append((step, len(self.words)))

    def _word(self, kind: Any, argument: Any) -> int:
        if kind is int:
            return int(argument)
        if kind is float:
            return int(struct.unpack("q", struct.pack("d", argument))[0])
        if isinstance(argument, kind):
            self.scratch_words.append(len(self.words))
            return int(argument.address)
        array = np.ascontiguousarray(argument, kind.dtype)
        self._arrays[id(array)] = array
        return _address(array)


class Workspace:
    """A program bound to scratch memory of its own, for one call at a time."""

    def __init__(self, program: Program) -> None:
        self._program = program
        # Mapped memory is aligned, and takes room only where it is touched.
        self._scratch = np.frombuffer(
            mmap.mmap(-1, max(program.scratch_bytes, 1), access=mmap.ACCESS_COPY), np.uint8
        )
        self._words = np.array([*program.words, 0], np.int64)
        self._words[program.scratch_words] += _address(self._scratch)
        self._run = library.Entry(library.address(tiles.run))
        # The runner's one argument is the address of a step, so these point at each word.
        self._steps = _address(self._words) + 8 * np.arange(len(self._words), dtype=np.int64)
        self._steps_address = _address(self._steps)

    def view(self, pointer: Pointer[Any], count: int) -> NDArray[Any]:
        end = pointer.address + count * pointer.item_size
        return self._scratch[pointer.address : end].view(pointer.dtype)

    def rows(self, matrix: Matrix, count: int) -> Floats:
        return self.view(matrix.start, count * matrix.stride).reshape(count, -1)[:, : matrix.size]

    def run(self, first_row: int, rows: int, first_word: int = 0) -> None:
        if not self._program.python_steps:
            self._run(first_row, rows, self._steps_address + 8 * first_word)
            return
        for start in range(first_row, first_row + rows, TILE):
            size = min(TILE, first_row + rows - start)
            self._run(start, size, self._steps_address + 8 * first_word)
            for step, next_word in self._program.python_steps:
                step(self, size)
                self._run(start, size, self._steps_address + 8 * next_word)


def call(kernel: library.Kernel, *arguments: Any) -> None:
    """Runs one kernel now. An array that it fills must have the kernel's own type."""
    program = Program()
    program.add(kernel, *arguments)
    words = np.array(program.words[tiles.ARGUMENTS :], np.int64)
    library.Entry(library.address(kernel))(0, 0, _address(words))


def bind(kernel: library.Kernel, **fixed: Any) -> Callable[..., None]:
    """For a kernel that is called for single rows. Each call gives the other arguments.

    Those are integers, and contiguous arrays of the kernel's own types.
    """
    kinds, program = library.parameters(kernel), Program()
    program.add(kernel, *(fixed.get(name, 0) for name in kinds))
    places = [at for at, name in enumerate(kinds) if name not in fixed]
    entry, packed = library.Entry(library.address(kernel)), struct.Struct(f"{len(kinds)}q")

    def run(*arguments: int | NDArray[Any]) -> None:
        words = program.words[tiles.ARGUMENTS :]
        for at, argument in zip(places, arguments, strict=True):
            words[at] = argument if isinstance(argument, int) else _address(argument)
        entry(0, 0, packed.pack(*words))

    return run


def _address(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)
