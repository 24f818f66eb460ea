"""Scores rows with a model's blob."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from dbautoml.scoring import values
from dbautoml.scoring.blob import read_blob
from dbautoml.scoring.model import Model
from dbautoml.scoring.predictions import Predictions
from dbautoml.scoring.stock import StockScorer


class Scorer:
    def __init__(self, blob: bytes) -> None:
        self._blob = blob
        self._stock = StockScorer(blob)
        self.manifest = self._stock.manifest
        self.nbytes = 4 * len(blob)

    @cached_property
    def model(self) -> Model:
        return read_blob(self._blob)

    def score(self, rows: Any) -> Predictions:
        return self._stock.score(rows)

    def score_row(self, row: Mapping[str, object]) -> Predictions:
        names, columns = list(row), self.manifest.columns
        read = {"number": values.read_number, "date": values.read_date}
        found = zip(values.match_columns(columns, names), columns, strict=True)
        cells = [read.get(c.kind, values.read_category)(row[names[at]], c) for at, c in found]
        return self._stock.score_columns([np.array([cell]) for cell in cells], 1)
