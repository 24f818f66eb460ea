"""Scores a blob with stock onnxruntime, as someone without this package would."""

from collections.abc import Sequence

import numpy as np

from dbautoml.scoring.blob import read_manifest
from dbautoml.scoring.columns import ReadColumn, Rows, read_columns
from dbautoml.scoring.predictions import Predictions
from dbautoml.scoring.runtime import open_session


class StockScorer:
    """One onnxruntime session on a blob."""

    def __init__(self, blob: bytes, threads: int = 1) -> None:
        self.manifest = read_manifest(blob)
        self.session = open_session(blob, threads)
        self._inputs = [each.name for each in self.session.get_inputs()]
        self._positions = {label: position for position, label in enumerate(self.manifest.classes)}

    def score(self, rows: Rows) -> Predictions:
        return self.score_columns(read_columns(rows, self.manifest.columns), len(rows))

    def score_columns(self, columns: Sequence[ReadColumn], count: int) -> Predictions:
        tensors = (np.asarray(column).reshape(-1, 1) for column in columns)
        outputs = self.session.run(None, dict(zip(self._inputs, tensors, strict=True)))
        if not columns:
            outputs = [np.repeat(output, count, axis=0) for output in outputs]
        if self.manifest.task == "regression":
            return Predictions(outputs[0].reshape(-1, 1), None)
        classes = np.fromiter(map(self._positions.__getitem__, outputs[0]), np.int32, count)
        return Predictions(outputs[1], classes)


def run_stock(blob: bytes, rows: Rows, threads: int = 1) -> Predictions:
    return StockScorer(blob, threads).score(rows)
