"""Pickles calls so that each large array in them crosses the network once."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

Parcel = NDArray[np.uint64]  # words, so that what lies in it is aligned
Bytes = NDArray[np.uint8]

_WORD = 8
_SMALL_BYTES = 512


@dataclass(frozen=True)
class Place:
    parcel: int
    start: int
    size: int


@dataclass(frozen=True)
class Letter:
    """A pickle without its large arrays, and where to find them."""

    outline: bytes
    places: tuple[Place, ...]

    @property
    def parcels(self) -> set[int]:
        return {place.parcel for place in self.places}

    def open(self, parcels: Mapping[int, Parcel]) -> Any:
        opened = {
            number: np.require(parcel, None, ["ALIGNED", "WRITEABLE"]).view(np.uint8)
            for number, parcel in parcels.items()
        }
        buffers = [opened[p.parcel][p.start : p.start + p.size].data for p in self.places]
        return pickle.loads(self.outline, buffers=buffers)


class Packer:
    """Knows an array by its address. A fit never changes an array that a trial has seen."""

    def __init__(self) -> None:
        self._places: dict[tuple[int, int], Place] = {}
        # Holding each array also keeps its address from being used again.
        self._contents: list[list[tuple[Place, Bytes]]] = []

    def write(self, value: object) -> Letter:
        """Arrays that no earlier letter had make one new parcel."""
        places: list[Place] = []
        new: list[tuple[Place, Bytes]] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            data = np.frombuffer(buffer.raw(), np.uint8)
            if len(data) < _SMALL_BYTES:
                return True
            key = (data.ctypes.data, len(data))
            if key not in self._places:
                self._places[key] = Place(len(self._contents), _end(new), len(data))
                new.append((self._places[key], data))
            places.append(self._places[key])
            return False

        outline = cloudpickle.dumps(value, protocol=5, buffer_callback=stays_inside)
        if new:
            self._contents.append(new)
        return Letter(outline, tuple(places))

    def parcel(self, number: int) -> Parcel:
        parcel = np.zeros(_end(self._contents[number]) // _WORD, np.uint64)
        for place, data in self._contents[number]:
            parcel.view(np.uint8)[place.start : place.start + place.size] = data
        return parcel


def _end(contents: list[tuple[Place, Bytes]]) -> int:
    if not contents:
        return 0
    last = contents[-1][0]
    return last.start + -(-last.size // _WORD) * _WORD
