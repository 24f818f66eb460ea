"""Scores a blob with stock onnxruntime, as someone without this package would."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from dbautoml.scoring.blob import read_manifest
from dbautoml.scoring.blob.reader import TOKENIZER_KEY, TOKENS_KEY
from dbautoml.scoring.columns import ReadColumn, Rows, read_columns
from dbautoml.scoring.predictions import Predictions
from dbautoml.scoring.runtime import open_session
from dbautoml.scoring.text.encoding import Tokenizer, joined
from dbautoml.scoring.text.terms import folded


class StockScorer:
    """One onnxruntime session on a blob."""

    def __init__(self, blob: bytes, threads: int = 1) -> None:
        self.manifest = read_manifest(blob)
        self.session = open_session(blob, threads)
        self._metadata = self.session.get_modelmeta().custom_metadata_map
        self._inputs = [each.name for each in self.session.get_inputs()]
        self._positions = {label: position for position, label in enumerate(self.manifest.classes)}

    def score(self, rows: Rows) -> Predictions:
        return self.score_columns(read_columns(rows, self.manifest.columns), len(rows))

    def score_columns(self, columns: Sequence[ReadColumn], count: int) -> Predictions:
        read = {c.name: np.asarray(v) for c, v in zip(self.manifest.columns, columns, strict=True)}
        tensors = [_tensor(read[each.name], each.kind) for each in self.manifest.columns]
        tensors += [self._tokens(read)] if TOKENS_KEY in self._metadata else []
        outputs = self.session.run(None, dict(zip(self._inputs, tensors, strict=True)))
        if not columns:
            outputs = [np.repeat(output, count, axis=0) for output in outputs]
        if self.manifest.task == "regression":
            return Predictions(outputs[0].reshape(-1, 1), None)
        if self.manifest.task == "multilabel":
            return Predictions(outputs[1], None, outputs[0])
        classes = np.fromiter(map(self._positions.__getitem__, outputs[0]), np.int32, count)
        return Predictions(outputs[1], classes)

    def _tokens(self, read: dict[str, Any]) -> Any:
        wanted = json.loads(self._metadata[TOKENS_KEY])
        tokenize = Tokenizer(self._metadata[TOKENIZER_KEY].encode(), wanted["most"])
        texts = map(joined, zip(*(read[name] for name in wanted["columns"]), strict=True))
        return np.array(
            [[*row, *[-1] * (wanted["most"] - len(row))] for row in map(tokenize, texts)]
        )


def _tensor(values: Any, kind: str) -> Any:
    return (np.array(list(map(folded, values)), object) if kind == "text" else values).reshape(
        -1, 1
    )


def run_stock(blob: bytes, rows: Rows, threads: int = 1) -> Predictions:
    return StockScorer(blob, threads).score(rows)
