"""Runs an n-gram reader with the compiled kernels."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.model import Floats, Indices, Ngrams
from dbautoml.scoring.native.kernels import terms as kernels
from dbautoml.scoring.native.program import bind, call, hash_slots
from dbautoml.scoring.text.terms import ALONE, BETWEEN, LONGEST_PIECE, SHORTEST_PIECE, START, folded

# A character starts a piece of each size, and may be a token and end a pair.
_TERMS_PER_CHARACTER = LONGEST_PIECE - SHORTEST_PIECE + 3
_CHARACTERS_AT_ONCE = 2**16


class NgramReader:
    """Any number of threads may share one."""

    def __init__(self, reader: Ngrams) -> None:
        terms, scores = len(reader.terms), len(reader.bias)
        table = np.zeros(hash_slots(terms) * kernels.TERM_WORDS, np.int64)
        mask = hash_slots(terms) - 1
        call(kernels.index_terms, terms, *_code_points(reader.terms), table, mask)
        flag_outputs = np.zeros(terms, np.int16)
        flag_outputs[reader.flags] = scores + np.arange(len(reader.flags))
        self._terms, self._outputs = terms, scores + len(reader.flags)
        self._find = bind(kernels.find_terms, kinds=_kinds(), table=table, mask=mask)
        self._weigh = bind(
            kernels.weigh_terms,
            mass=reader.mass,
            weights=reader.weights,
            bias=reader.bias,
            scores=scores,
            flag_outputs=flag_outputs,
            outputs=self._outputs,
        )
        self._idle: list[NDArray[np.int8]] = []
        self.nbytes = table.nbytes + flag_outputs.nbytes

    def __call__(self, texts: Sequence[str]) -> Floats:
        try:
            seen = self._idle.pop()
        except IndexError:
            seen = np.zeros(self._terms + 1, np.int8)
        out, done = np.zeros((len(texts), self._outputs)), 0
        for chunk in _chunks(texts):
            text, ends = _code_points(chunk)
            found = np.empty(len(text) * _TERMS_PER_CHARACTER + 1, np.int32)
            found_ends = np.zeros(len(ends), np.int64)
            self._find(len(chunk), text, ends, seen, found, found_ends)
            self._weigh(len(chunk), found, found_ends, out[done:])
            done += len(chunk)
        self._idle.append(seen)
        return out


def _chunks(texts: Sequence[str]) -> Iterator[list[str]]:
    chunk, size = [], 0
    for text in texts:
        chunk.append(START + folded(text))
        size += len(chunk[-1])
        if size > _CHARACTERS_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _code_points(texts: Sequence[str]) -> tuple[Indices, NDArray[np.int64]]:
    encoded = "".join(texts).encode("utf-32-le", "surrogatepass")
    return np.frombuffer(encoded, "<i4"), np.array([0, *accumulate(map(len, texts))], np.int64)


@cache
def _kinds() -> NDArray[np.int8]:
    kinds = np.zeros(0x110000, np.int8)
    for kind, ranges in ((kernels.IS_BETWEEN, BETWEEN), (kernels.IS_ALONE, ALONE)):
        for first, last in ranges:
            kinds[first : last + 1] = kind
    return kinds
