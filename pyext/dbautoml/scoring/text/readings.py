"""The features that a model's readers give."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dbautoml.scoring import model as m
from dbautoml.scoring.structure import reader_columns, reader_outputs
from dbautoml.scoring.text.encoding import EncodedReader, Poll, joined
from dbautoml.scoring.text.ngrams import NgramReader


class Readings:
    def __init__(self, readers: Sequence[m.Reader], wanted: Iterable[m.ReaderOutput]) -> None:
        running = [NgramReader(r) if isinstance(r, m.Ngrams) else EncodedReader(r) for r in readers]
        self._readers = list(zip(running, map(reader_columns, readers), strict=True))
        starts = np.cumsum([0, *map(reader_outputs, readers)])
        self._wanted = np.array([starts[each.reader] + each.output for each in wanted], np.intp)
        self.columns = sorted({at for _, columns in self._readers for at in columns})
        self.nbytes = sum(each.nbytes for each in running if isinstance(each, NgramReader))

    def __call__(self, texts: Mapping[int, Sequence[str]], poll: Poll | None = None) -> m.Floats:
        """From each column's texts to (wanted, rows)."""
        outputs = [
            _read(reader, [texts[at] for at in columns], poll).T
            for reader, columns in self._readers
        ]
        return np.ascontiguousarray(np.concatenate(outputs)[self._wanted])


def _read(
    reader: NgramReader | EncodedReader, columns: Sequence[Sequence[str]], poll: Poll | None
) -> m.Floats:
    """Each distinct text is read once."""
    is_ngrams = isinstance(reader, NgramReader)
    texts = columns[0] if is_ngrams else list(map(joined, zip(*columns, strict=True)))
    distinct = list(dict.fromkeys(texts))
    outputs = reader(distinct) if isinstance(reader, NgramReader) else reader(distinct, poll)
    if len(distinct) == len(texts):
        return outputs
    places = {text: at for at, text in enumerate(distinct)}
    return outputs[list(map(places.__getitem__, texts))]
