"""A loaded model as the row functions see it, and this process's cache of them.

Every connection imports this, and a Postgres backend scores with it, so it loads neither the
scorer nor Arrow.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dbautoml.declare import Coded
from dbautoml.errors import InvalidArgument, nearest
from dbautoml.scoring.cache import ScorerCache

if TYPE_CHECKING:
    import pyarrow as pa

    from dbautoml.scoring.model import Floats
    from dbautoml.scoring.predictions import Predictions
    from dbautoml.scoring.scorer import Scorer

# A struct array of many rows, or one row as parsed from JSON.
Rows: TypeAlias = "pa.StructArray | dict[str, Any]"

CACHE = ScorerCache()

# By thread. A `threading.local` would be wiped between the calls that DuckDB's own threads make.
_LATEST: dict[int, tuple[str, Rows, Predictions]] = {}
_MOST_THREADS = 256


def _same(rows: Rows, seen: Rows) -> bool:
    if isinstance(rows, dict) or isinstance(seen, dict):
        return rows is seen
    return bool(rows.equals(seen))


class Served:
    def __init__(
        self,
        ticket: str,
        scorer: Scorer,
        read_file: Callable[[str], bytes | None],
        poll: Callable[[], None] = lambda: None,
        threads: int = 1,
    ) -> None:
        self.ticket = ticket
        self.scorer = scorer
        self.manifest = scorer.manifest
        # Raises if the statement was cancelled. A function that calls it is not `parallel`.
        self.poll = poll
        self._read_file = read_file
        self._threads = threads

    def score(self, rows: Rows) -> Predictions:
        """Runs the model, unless this thread has just run it on the same rows.

        A view asks for the prediction and then for its probability, in two calls.
        """
        thread = threading.get_ident()
        latest = _LATEST.get(thread)
        if latest and latest[0] == self.ticket and _same(rows, latest[1]):
            return latest[2]
        if isinstance(rows, dict):
            predictions = self.scorer.score_row(rows)
        else:
            predictions = self.scorer.score(rows, self.poll, self._threads)
        if len(_LATEST) > _MOST_THREADS:
            _LATEST.clear()
        _LATEST[thread] = (self.ticket, rows, predictions)
        return predictions

    def labels(self, predictions: Predictions) -> Coded:
        """A classifier's predictions. A set of labels is a tuple, in the order of the classes."""
        classes, chosen = self.manifest.classes, predictions.chosen
        if chosen is None:
            assert predictions.classes is not None
            return Coded(predictions.classes, classes)
        sets: dict[bytes, int] = {}
        codes = np.array([sets.setdefault(row.tobytes(), len(sets)) for row in chosen], np.int32)
        return Coded(codes, [tuple(compress(classes, flags)) for flags in sets])

    def probability(self, predictions: Predictions) -> Floats:
        """Of the positive class, or else of the predicted class or set."""
        values = predictions.values
        if predictions.chosen is not None:
            return np.asarray(np.where(predictions.chosen, values, 1 - values).prod(axis=1))
        if self.manifest.task == "binary":
            return values[:, 1]
        return values[np.arange(len(values)), predictions.classes]

    def file(self, name: str) -> bytes | None:
        """A file saved with the version. A function that calls this is not `parallel`."""
        return self._read_file(name)

    def classes(self) -> tuple[str, ...]:
        if self.manifest.task == "regression":
            raise InvalidArgument(
                f'"{self.manifest.target}" is a number, so its model has no probabilities',
                "Use automl_predict or automl_predict_interval.",
            )
        return self.manifest.classes

    def class_index(self, label: str | None) -> int:
        """The position of a class among the probabilities; by default, of the positive class."""
        classes = self.classes()
        if label in classes:
            return classes.index(label)
        listed = f"The classes are: {', '.join(classes[:20])}{', ...' * (len(classes) > 20)}."
        if label is not None:
            raise InvalidArgument(f'No such class: "{label}"', nearest(label, classes) or listed)
        if self.manifest.task != "binary":
            message = f"A {self.manifest.task} model needs the class to be named"
            raise InvalidArgument(message, listed)
        return len(classes) - 1
