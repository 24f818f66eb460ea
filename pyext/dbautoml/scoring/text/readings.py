"""The features that a model's readers give."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from dbautoml.scoring import model as m
from dbautoml.scoring.structure import reader_columns, reader_outputs
from dbautoml.scoring.text.encoding import EncodedReader
from dbautoml.scoring.text.ngrams import NgramReader


class Readings:
    def __init__(self, readers: Sequence[m.Reader], wanted: Iterable[m.ReaderOutput]) -> None:
        running = [NgramReader(r) if isinstance(r, m.Ngrams) else EncodedReader(r) for r in readers]
        self._readers: list[tuple[Callable[..., m.Floats], tuple[int, ...]]] = list(
            zip(running, map(reader_columns, readers), strict=True)
        )
        starts = np.cumsum([0, *map(reader_outputs, readers)])
        self._wanted = np.array([starts[each.reader] + each.output for each in wanted], np.intp)
        self.columns = sorted({at for _, columns in self._readers for at in columns})
        self.nbytes = sum(each.nbytes for each in running if isinstance(each, NgramReader))

    def __call__(self, texts: Mapping[int, Sequence[str]]) -> m.Floats:
        """From each column's texts to (wanted, rows)."""
        outputs = [read(*(texts[at] for at in columns)).T for read, columns in self._readers]
        return np.ascontiguousarray(np.concatenate(outputs)[self._wanted])
