"""automl_retrain: a challenger takes over only if it is no worse on rows that neither model saw."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dbautoml.analysis.fingerprint import hash_rows
from dbautoml.analysis.results import Contest
from dbautoml.catalog import details, versions
from dbautoml.catalog.versions import Version
from dbautoml.errors import InvalidArgument
from dbautoml.lineage import Lineage
from dbautoml.messages import Notice
from dbautoml.metrics import REPORTED
from dbautoml.session import Session
from dbautoml.training.request import FitRequest
from dbautoml.workflows import rematch
from dbautoml.workflows.allowance import start_trainer
from dbautoml.workflows.evaluate import compare
from dbautoml.workflows.evidence import ROW_HASHES_FILE
from dbautoml.workflows.fit import FitCall, check_call, options_like, read_rows, summarise, train
from dbautoml.workflows.inspecting import columns_for, open_model

Mask = NDArray[np.bool_]

# Half of the new rows judge, within these bounds. The challenger learns from all the others.
_FEWEST_JUDGES, _MOST_JUDGES, _LARGEST_SHARE = 20, 50_000, 0.2
_SHARE_OF_BUDGET_TO_JUDGE, _MOST_SECONDS_TO_JUDGE = 0.06, 20


def find_champion(session: Session, model: str) -> Version:
    champion = versions.find(session, model)
    if not champion.active:
        hint = f"Retrain '{champion.name}', or promote this version first."
        raise InvalidArgument(f"{champion.reference} is not the active version", hint)
    return champion


def check_rematch(
    session: Session, champion: Version, budget: str | None, source: str | None
) -> FitCall:
    """The champion's own fit, for the same task and metric."""
    source = rematch.source_name(session, champion, source)
    budget = rematch.budget(champion, budget)
    manifest = open_model(session, champion.reference).model.manifest
    options = json.dumps(json.loads(champion.options or "{}") | options_like(manifest))
    call = check_call(session, source, champion.target, budget, champion.name, options)
    columns_for(call.source, manifest.columns)  # The champion must be able to score these rows.
    return call


def retrain(session: Session, model: str, budget: str | None, source: str | None) -> Version:
    """The version that is active afterwards."""
    session.check_writable()
    champion = find_champion(session, model)
    if champion.task == "forecast":
        from dbautoml.workflows import retrain_forecast

        return retrain_forecast.retrain(session, champion, budget, source)
    source = rematch.source_name(session, champion, source)
    call = check_rematch(session, champion, budget, source)
    with start_trainer(session) as trainer:
        rows = read_rows(session, call)
        new_rows = _unseen(session, champion, call, rows.request)
        if new_rows.sum() < 2 * _FEWEST_JUDGES:
            text = (
                f'{champion.reference} stays active: "{call.source.name}" has {new_rows.sum()} new '
                f"rows, and judging a challenger takes {2 * _FEWEST_JUDGES}. Nothing was fitted."
            )
            session.report(Notice(text, warning=True))
            return champion
        judges = _choose_judges(rows.request, new_rows)
        lessons = replace(rows, request=_without(rows.request, judges))
        new, result = train(session, trainer, call, lessons)
    provenance = replace(new.provenance, source_rows=rows.request.source_rows)
    challenger = rematch.add_challenger(session, replace(new, provenance=provenance), champion)
    summarise(session, challenger, result)
    held_out = rows.request.table.append_column("automl_label", rows.request.labels).filter(judges)
    contests = compare(session, challenger.reference, champion.reference, source, held_out)
    figures, is_no_worse = _standing(contests)
    figures = f"on {len(held_out):,} new rows: {figures}"
    verdict = rematch.Verdict(figures, not is_no_worse, result.fallback)
    return rematch.decide(session, challenger, champion, verdict)


def _unseen(session: Session, champion: Version, call: FitCall, request: FitRequest) -> Mask:
    """The labelled rows that the champion's fit did not read."""
    labelled: Mask = np.asarray(request.labels.is_valid())
    lineage = next(iter(details.read_records(session, champion, Lineage)), None)
    read = {c.name: c.type for c in call.source.columns if c.name in request.table.column_names}
    if lineage is None or not lineage.column_types.items() <= read.items():
        text = (
            f"The rows that {champion.reference} saw cannot be told from new ones, since it was "
            "imported or the columns have changed. That can only favour it."
        )
        session.report(Notice(text))
        return labelled
    seen = np.frombuffer(details.read_file(session, champion, ROW_HASHES_FILE) or b"", "<u8")
    return labelled & ~np.isin(hash_rows(request.table.select(list(lineage.column_types))), seen)


def _choose_judges(request: FitRequest, new_rows: Mask) -> Mask:
    """The latest of the new rows, or else any. Copies of a row, and a group, stay together."""
    table, options = request.table, request.options
    keys = hash_rows(table.select([options.group]) if options.group else table)
    order = {"key": keys}
    if options.time and not _is_text(table.schema.field(options.time).type):
        order = {"time": table[options.time], **order}
    ranked = pc.sort_indices(pa.table(order), [(name, "descending") for name in order]).to_numpy()
    most = max(_FEWEST_JUDGES, min(_MOST_JUDGES, int(_LARGEST_SHARE * len(table))))
    chosen = ranked[new_rows[ranked]][: min(new_rows.sum() // 2, most)]
    return new_rows & np.isin(keys, keys[chosen])


def _is_text(kind: pa.DataType) -> bool:
    """Dates that are spelled out do not sort as dates."""
    return not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind))


def _without(request: FitRequest, judges: Mask) -> FitRequest:
    seconds = request.deadline - request.started
    return replace(
        request,
        table=request.table.filter(~judges),
        labels=request.labels.filter(~judges),
        source_rows=request.source_rows - int(judges.sum()),
        deadline=request.deadline
        - min(_SHARE_OF_BUDGET_TO_JUDGE * seconds, _MOST_SECONDS_TO_JUDGE),
    )


def _standing(contests: list[Contest]) -> tuple[str, bool]:
    """By the model's own metric, which comes first, or else by a loss that these rows define."""
    losses = [each for each in contests if not REPORTED[each.metric].higher_is_better]
    for contest in (*contests[:1], *losses):
        if contest.value is not None and contest.other_value is not None:
            gain = contest.value - contest.other_value
            gain = gain if REPORTED[contest.metric].higher_is_better else -gain
            return (
                f"{contest.metric} {contest.value:.4g} against {contest.other_value:.4g}",
                gain >= 0,
            )
    return "no metric could be measured", False
