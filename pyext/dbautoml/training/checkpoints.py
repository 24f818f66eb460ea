"""What a fit saves as it goes, so that a later attempt on the same rows repeats no trial."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from dbautoml import __version__
from dbautoml.training.candidates import Candidate, Config
from dbautoml.training.data.readers import FittedReader
from dbautoml.training.data.reading import Reading
from dbautoml.training.interactions import Interaction
from dbautoml.training.packing import pack, unpack
from dbautoml.training.request import Journal
from dbautoml.training.trials import Outcome, Trial

# The clock sizes a trial, so no two attempts ask for quite the same one. Growing a configuration
# on purpose makes it larger than this.
_ABOUT_AS_LARGE = 1.7
# Each algorithm's best so many are saved with their models; the rest only with their losses.
_SAVED_MODELS = 3
# Its trials read members that a later attempt may not choose.
_UNSAVED_STAGE = "stack"


@dataclass(frozen=True)
class Layout:
    """The folds, which another machine or budget might deal differently."""

    count: int
    holdout: bool


@dataclass(frozen=True)
class Constructed:
    interactions: tuple[Interaction, ...]


@dataclass(frozen=True)
class Finished:
    stage: str
    trial: Trial
    outcome: Outcome
    started: float  # seconds into the fit
    seconds: float
    # Of a candidate that was not worth saving.
    score: float | None = None

    def covers(self, trial: Trial, all_rows: int) -> bool:
        """Whether running that trial would only repeat this one."""
        done, asked = self.trial, trial.config
        same = (asked.algorithm, asked.params) == (done.config.algorithm, done.config.params)
        if not same or (trial.folds, trial.scouting) != (done.folds, done.scouting):
            return False
        if trial.scouting:
            return asked.rows == done.config.rows
        return _work(asked, all_rows) < _ABOUT_AS_LARGE * _work(done.config, all_rows)


Entry = TypeVar("Entry", Layout, FittedReader, Constructed, Finished)


class Checkpoints:
    """Does nothing for a fit that has no journal."""

    def __init__(self, journal: Journal | None = None, reading: Reading | None = None) -> None:
        self._journal = journal
        self._stamp = _stamp(reading) if journal and reading else b""
        self._saved = list(self._read(journal)) if journal else []
        self._offered: list[Finished] = []
        # There were checkpoints, but of other rows or from another release.
        self.are_stale = bool(journal and journal.saved) and not self._saved

    def saved(self, kind: type[Entry]) -> list[Entry]:
        return [entry for entry in self._saved if isinstance(entry, kind)]

    def save(self, entry: Layout | FittedReader | Constructed | Finished) -> None:
        if self._journal:
            self._journal.save(self._stamp + pack(entry))

    def save_trial(self, done: Finished, rivals: Sequence[Candidate]) -> None:
        if done.stage == _UNSAVED_STAGE:
            return
        if new := done.outcome.candidate:
            kin = (each for each in rivals if each.config.algorithm == new.config.algorithm)
            if sum(each.loss < new.loss for each in kin) >= _SAVED_MODELS:
                done = replace(done, outcome=replace(done.outcome, candidate=None), score=new.score)
        self.save(done)

    def offer(self, done: Finished) -> None:
        self._offered.append(done)

    def take(self, stage: str, trial: Trial, all_rows: int) -> Future[Outcome] | None:
        """An offered outcome. Each is given once, so a stage that asks again gets a real trial."""
        for at, done in enumerate(self._offered):
            if stage != _UNSAVED_STAGE and done.covers(trial, all_rows):
                future: Future[Outcome] = Future()
                future.set_result(self._offered.pop(at).outcome)
                return future
        return None

    def with_saved_folds(self, reading: Reading) -> Reading:
        splits = reading.splits
        for layout in self.saved(Layout):
            splits = replace(splits, count=layout.count, holdout=layout.holdout)
            return replace(reading, splits=splits)
        self.save(Layout(splits.count, splits.holdout))
        return reading

    def _read(self, journal: Journal) -> Iterator[object]:
        for entry in journal.saved:
            if entry.startswith(self._stamp):
                with suppress(ValueError):  # a damaged entry costs only its trial
                    yield unpack(entry[len(self._stamp) :])


def _work(config: Config, all_rows: int) -> float:
    return config.effort * (config.rows or all_rows)


def _stamp(reading: Reading) -> bytes:
    """Saved predictions are by position, so the order of the rows counts too."""
    target, splits = reading.target, reading.splits
    about = (__version__, reading.columns, target.classes, target.metric.name, splits.seed)
    digest = hashlib.sha256(repr(about).encode())
    for values in (target.values, target.weight, splits.groups, splits.times, *reading.values):
        if isinstance(values, pa.Array):
            encoded = values.dictionary_encode(null_encoding="encode")
            digest.update(repr(encoded.dictionary.to_pylist()).encode())
            values = encoded.indices
        if values is not None:
            digest.update(np.ascontiguousarray(values).data)
    return digest.digest()
