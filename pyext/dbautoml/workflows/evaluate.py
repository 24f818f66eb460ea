"""Judges models on a source's rows, which stream through once."""

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa

from dbautoml.analysis import evaluation, targeting
from dbautoml.analysis.labels import Labels, has_class, is_labelled
from dbautoml.analysis.ranking import Ranking
from dbautoml.analysis.resampling import Rows
from dbautoml.analysis.results import ConfusionCell, Contest, Cutoff, Gain, Measurement
from dbautoml.errors import DataError, InvalidArgument
from dbautoml.json_options import Expected, read_object, whole_number
from dbautoml.manifest import Column
from dbautoml.messages import Notice
from dbautoml.metrics import Outcomes
from dbautoml.scoring.columns import read_column
from dbautoml.scoring.model import Floats
from dbautoml.scoring.predictions import Predictions
from dbautoml.session import Scan, Session, Source, SourceColumn
from dbautoml.workflows.inspecting import (
    Opened,
    columns_for,
    open_granted,
    optional_column,
    some_batches,
)

_COSTS = ("true_positive", "false_positive", "false_negative", "true_negative")
# Rows times classes that are scored at once.
_MOST_VALUES = 2**20


def evaluate(session: Session, model: str, source: str) -> list[Measurement]:
    opened = open_granted(session, model)
    reader = _Reader(session, [opened], source, weighted=True)
    with reader.labelled() as stream:
        return evaluation.evaluate(opened.model.manifest, stream, session.poll)


def compare(
    session: Session, model: str, other: str, source: str, held_out: pa.Table | None = None
) -> list[Contest]:
    """`held_out` stands in for the source's rows, and has their labels as its last column."""
    pair = [open_granted(session, model), open_granted(session, other)]
    first, second = (opened.model.manifest for opened in pair)
    if (first.target.casefold(), first.task) != (second.target.casefold(), second.task):
        raise InvalidArgument(
            f'"{model}" predicts "{first.target}" ({first.task}), and "{other}" predicts '
            f'"{second.target}" ({second.task})'
        )
    with _Reader(session, pair, source, weighted=True, held_out=held_out).labelled() as stream:
        return evaluation.compare(first, stream, session.poll)


def confusion(session: Session, model: str, source: str) -> list[ConfusionCell]:
    opened = open_granted(session, model)
    opened.model.classes()
    if opened.model.manifest.task == "multilabel":
        hint = "automl_evaluate judges the sets, and automl_gains any one label."
        raise InvalidArgument("A row with a set of labels has no one cell to count in", hint)
    reader = _Reader(session, [opened], source)
    with reader.labelled() as stream:
        return evaluation.confusion(stream, reader.labels.classes)


def gains(session: Session, model: str, source: str, label: str | None) -> list[Gain]:
    opened = open_granted(session, model)
    index = opened.model.class_index(label)
    with Ranking(session.poll) as ranking, _Reader(session, [opened], source).labelled() as stream:
        for rows in stream:
            positive = has_class(rows.outcomes[0].actual, index).astype(np.float64)
            ranking.add(rows.outcomes[0].values[:, index], 1 - positive, positive)
        if not ranking.positive:
            name = opened.model.classes()[index]
            raise DataError(
                f"No row of \"{source}\" is of the class '{name}', so none can be gained"
            )
        return targeting.gains(ranking)


def threshold(session: Session, model: str, source: str, options: str, label: str | None) -> Cutoff:
    """A row with no label counts as positive in the measure of its probability."""
    readers = dict.fromkeys(_COSTS, _cost) | {"capacity": whole_number(0, 2**53)}
    stakes = targeting.Stakes(**read_object(options, readers))
    if not stakes.has_costs and stakes.capacity == np.inf:
        hint = 'Pass {"capacity": 500}, or {"false_positive": 5, "false_negative": 80}.'
        raise InvalidArgument("A threshold needs costs or a capacity", hint)
    opened = open_granted(session, model)
    index, labelled = opened.model.class_index(label), 0
    reader = _Reader(session, [opened], source, needs_labels=False)
    with Ranking(session.poll) as ranking, closing(reader.all_rows()) as stream:
        for rows in stream:
            actual, chance = rows.outcomes[0].actual, rows.outcomes[0].values[:, index]
            positive = np.where(is_labelled(actual), has_class(actual, index), chance)
            ranking.add(chance, 1 - positive, positive)
            labelled += int(np.count_nonzero(is_labelled(actual)))
        return targeting.choose_cutoff(ranking, stakes, labelled)


def _cost(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e100:
        raise Expected("a number")
    return float(value)


class _Reader:
    """A source's labels, beside what each model predicts, in the classes of the first."""

    def __init__(
        self,
        session: Session,
        models: Sequence[Opened],
        source: str,
        *,
        weighted: bool = False,
        needs_labels: bool = True,
        held_out: pa.Table | None = None,
    ) -> None:
        self._held_out = held_out
        self._session, self._source = session, session.resolve(source)
        self._models = [opened.model for opened in models]
        manifest = self._models[0].manifest
        self.labels = Labels(manifest)
        self._positions = [
            np.array(self.labels.positions(model.manifest.classes), np.intp)
            for model in self._models
        ]
        self._known = len(self.labels.classes)
        find = Source.column if needs_labels else optional_column
        self._target = find(self._source, manifest.target)
        self._weight = self._weight_column(models[0]) if weighted else None
        if needs_labels and held_out is None:
            self._warn_if_seen(models)

    def _weight_column(self, opened: Opened) -> SourceColumn | None:
        name = json.loads(opened.version.options or "{}").get("weight")
        column = name and optional_column(self._source, name)
        if name:
            how = f'weighted by "{name}", as in the fit' if column else f'not weighted: no "{name}"'
            self._session.report(Notice(f"The rows are {how}."))
        return column or None

    def _warn_if_seen(self, models: Sequence[Opened]) -> None:
        for version in (opened.version for opened in models):
            if version.source == self._source.identity:
                text = (
                    f'{version.reference} was fitted on "{self._source.name}". Rows that it saw '
                    "flatter it; automl.models has its score on rows that it had not seen."
                )
                self._session.report(Notice(text, warning=True))

    @contextmanager
    def labelled(self) -> Iterator[Iterator[Rows]]:
        with closing(self.all_rows()) as stream:
            yield self._with_labels(stream)
        if new := self.labels.classes[self._known :]:
            listed = ", ".join(f"'{label}'" for label in new[:5]) + ", ..." * (len(new) > 5)
            text = f"Classes that the model does not know count as its mistakes: {listed}."
            self._session.report(Notice(text, warning=True))

    def _with_labels(self, stream: Iterator[Rows]) -> Iterator[Rows]:
        found = False
        for rows in stream:
            kept = np.flatnonzero(is_labelled(rows.outcomes[0].actual) & (rows.weights > 0))
            if len(kept):
                found = True
                yield rows if len(kept) == len(rows.weights) else rows.take(kept)
        if not found:
            target = self._models[0].manifest.target
            cause = "is NULL, or the weight zero," if self._weight else "is NULL"
            raise DataError(f'"{target}" {cause} in every row of "{self._source.name}"')

    def all_rows(self) -> Generator[Rows]:
        wanted = [column for model in self._models for column in model.manifest.columns]
        has_classes = bool(self.labels.classes)
        extras = [each for each in (self._weight, None if has_classes else self._target) if each]
        columns = list(dict.fromkeys([*columns_for(self._source, wanted), *extras]))
        scan = Scan(columns, labels=self._target if has_classes else None)
        with closing(self._batches(scan)) as batches:
            for batch in batches:
                step = _MOST_VALUES // max(1, len(self.labels.classes))
                for start in range(0, len(batch), step):
                    yield self._read(batch.slice(start, step))

    def _batches(self, scan: Scan) -> Generator[pa.RecordBatch]:
        if self._held_out is None:
            yield from some_batches(self._session, self._source, scan)
        else:
            yield from self._held_out.to_batches()

    def _read(self, batch: pa.RecordBatch) -> Rows:
        actual = np.full(len(batch), np.nan)
        if self._target:
            actual = self.labels.read(
                batch.column(-1 if self.labels.classes else self._target.name)
            )
        outcomes = [
            self._outcomes(actual, model.scorer.score(batch, model.poll), positions)
            for model, positions in zip(self._models, self._positions, strict=True)
        ]
        return Rows(outcomes, self._weights(batch))

    def _outcomes(
        self, actual: Floats, predictions: Predictions, positions: np.ndarray
    ) -> Outcomes:
        if not self.labels.classes:
            return Outcomes(actual, predictions.values)
        values = np.zeros((len(actual), len(self.labels.classes)))
        values[:, positions] = predictions.values
        if predictions.classes is not None:
            return Outcomes(actual, values, positions[predictions.classes])
        chosen = np.zeros(values.shape, np.bool_)
        chosen[:, positions] = predictions.chosen
        return Outcomes(actual, values, chosen)

    def _weights(self, batch: pa.RecordBatch) -> Floats:
        if self._weight is None:
            return np.ones(len(batch))
        name = self._weight.name
        weights = np.asarray(read_column(batch.column(name), Column(name, "number")))
        if not (weights >= 0).all():
            raise DataError(f'The weight "{name}" is NULL or negative in some rows')
        return weights
