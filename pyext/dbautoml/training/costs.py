"""Predicts what a configuration will cost, and shrinks it to the time that there is."""

from dataclasses import replace

from dbautoml.training import algorithms
from dbautoml.training.candidates import Config
from dbautoml.training.data.dataset import Dataset
from dbautoml.training.learner import Shape
from dbautoml.training.trials import signals_for

_FEWEST_ROWS = 1_000
# Columns are dropped before rows only from tables this wide.
_WIDE = 150
_PER_TRIAL = 0.03
_PER_HELD_VALUE = 4e-8


class Costs:
    """Each algorithm's own formula, times what it has been off by on this table and machine."""

    def __init__(self) -> None:
        self._corrections: dict[str, float] = {}

    def seconds(self, dataset: Dataset, config: Config, folds: int) -> float:
        return self._corrections.get(config.algorithm, 1.0) * _formula(dataset, config, folds)

    def observe(self, dataset: Dataset, config: Config, folds: int, seconds: float) -> None:
        ratio = seconds / _formula(dataset, config, folds)
        self._corrections[config.algorithm] = (
            self._corrections.get(config.algorithm, ratio) * ratio
        ) ** 0.5

    def shrink(self, dataset: Dataset, config: Config, folds: int, seconds: float) -> Config | None:
        """The most of the configuration that fits: less effort first, then less data."""
        least, most = algorithms.load(config.algorithm).efforts
        share = min(1.0, seconds / self.seconds(dataset, config, folds))
        config = replace(config, effort=round(min(max(config.effort * share, least), most), 2))
        while self.seconds(dataset, config, folds) > 1.15 * seconds:
            rows, keep = _rows(dataset, config), config.params.get("keep", 1.0)
            columns = keep * len(dataset.columns)
            if columns > _WIDE and (columns * 20 > rows or rows <= _FEWEST_ROWS):
                config = config.changed(keep=round(keep * 0.7, 4))
            elif rows > _FEWEST_ROWS:
                config = replace(config, rows=int(rows * 0.8))
            else:
                return None
        return config


def _rows(dataset: Dataset, config: Config) -> int:
    return min(config.rows or len(dataset), dataset.splits.train_size)


def _formula(dataset: Dataset, config: Config, folds: int) -> float:
    inputs = max(1, round(len(signals_for(dataset, config)) * config.params.get("keep", 1.0)))
    held = len(dataset) - dataset.splits.train_size
    shape = Shape(_rows(dataset, config), held, inputs, dataset.target.width)
    fitting = algorithms.load(config.algorithm).seconds(shape, config.params) * config.effort
    return _PER_TRIAL + folds * (fitting + held * (inputs + 10 * shape.width) * _PER_HELD_VALUE)
