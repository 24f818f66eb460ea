"""Chooses the few training rows that explanations compare a row with."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbautoml.analysis.frame import Frame
from dbautoml.analysis.snapshot import Kept
from dbautoml.scoring.model import Floats
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.structure import used_columns

_MOST_ROWS, _FEWEST_ROWS = 32, 4
# Every background row costs two scorings per column, so wide models get fewer.
_MOST_SCORINGS = 10_000
# An encoder takes milliseconds for each text.
_ENCODED_EXAMPLES, _ENCODED_ROWS = 64, 8
_LEVELS_MATCHED = 6
_OUTPUTS_MATCHED = 10
_SWAP_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Background:
    examples: Frame
    rows: Frame  # those of the examples that stand for all
    outputs: Floats  # the model's values for `rows`
    read: NDArray[np.intp]  # the columns that reach the model's output
    unused: tuple[str, ...]  # the fit's columns that the model does not take

    @classmethod
    def choose(cls, scorer: Scorer, kept: Kept) -> "Background":
        columns = scorer.manifest.columns
        examples = Frame.read(kept.table, columns) if columns else Frame((), np.empty((0, 1)), {})
        kinds = enumerate(kept.table.schema.types)
        examples = replace(examples, flags=frozenset(at for at, k in kinds if k == pa.bool_()))
        read = used_columns(scorer.model)
        size = min(max(_MOST_SCORINGS // (2 * len(read) + 1), _FEWEST_ROWS), _MOST_ROWS)
        if scorer.has_encoder:
            examples, size = examples.take(slice(_ENCODED_EXAMPLES)), min(size, _ENCODED_ROWS)
        outputs = examples.score(scorer).values
        chosen = _herd(_traits(examples, outputs), size)
        used = np.array(read, np.intp)
        return cls(examples, examples.take(chosen), outputs[chosen], used, tuple(kept.unused))


def _traits(examples: Frame, outputs: Floats) -> Floats:
    """What the background should average like the examples, as (rows, traits).

    They are whole numbers, so that no choice depends on the order in which they are summed.
    """
    likeliest = np.argsort(-outputs.mean(axis=0), kind="stable")[:_OUTPUTS_MATCHED]
    traits = [3 * _standardised(outputs[:, at]) for at in likeliest]
    for at, cells in enumerate(examples.cells):
        if at in examples.levels:
            common = np.argsort(-np.bincount(cells.astype(np.intp)), kind="stable")
            traits += [2.0 * (cells == level) for level in common[:_LEVELS_MATCHED]]
        else:
            scaled = _standardised(cells)
            # The tails keep the spread, which matching the mean alone would shrink.
            traits += [scaled, np.isnan(cells) * 2.0, np.abs(scaled).clip(max=3)]
    matrix = np.array(traits).T
    return np.asarray(np.round(256 * (matrix - matrix.mean(axis=0))))


def _standardised(numbers: Floats) -> Floats:
    present = ~np.isnan(numbers)
    if not present.any():
        return np.zeros(len(numbers))
    scaled = numbers / (np.abs(numbers[present]).max() or 1)
    centred = np.where(present, scaled - scaled[present].mean(), 0)
    return np.asarray(centred / (centred.std() or 1))


def _herd(traits: Floats, size: int) -> NDArray[np.intp]:
    """Rows whose traits sum to nearly zero: added greedily, then each swapped for a better one."""
    if len(traits) <= size:
        return np.arange(len(traits))
    lengths = np.einsum("ij,ij->i", traits, traits)
    chosen: list[int] = []
    total = np.zeros(traits.shape[1])
    for _ in range(size * (1 + _SWAP_ROUNDS)):
        if len(chosen) == size:
            total -= traits[chosen.pop(0)]
        distances = lengths + 2 * np.einsum("ij,j->i", traits, total)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
        total += traits[chosen[-1]]
    return np.array(sorted(chosen))
