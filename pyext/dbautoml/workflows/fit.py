"""automl_fit and automl_plan: check everything cheap, read, train in a child process, save."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from dbautoml.budget import parse_budget
from dbautoml.catalog import versions
from dbautoml.catalog.versions import NewVersion, Provenance, Version
from dbautoml.errors import DataError, InvalidArgument, LimitExceeded
from dbautoml.limits import MAX_COLUMNS, MAX_NAME_LENGTH
from dbautoml.manifest import Manifest
from dbautoml.messages import Notice
from dbautoml.options import FitOptions, parse_options
from dbautoml.records import FitResult
from dbautoml.references import check_name
from dbautoml.session import Session, Source, SourceColumn
from dbautoml.training.client import Trainer, check_options
from dbautoml.workflows.allowance import start_trainer, within_limits
from dbautoml.workflows.evidence import gather
from dbautoml.workflows.reading import TrainingRows, read_for_training
from dbautoml.workflows.resuming import rejoin

_SECONDS_TO_SPARE_A_CORE = 10


@dataclass(frozen=True)
class FitCall:
    """The arguments of a fit, checked against the source and the catalog."""

    source: Source
    target: SourceColumn
    seconds: float
    name: str
    options: FitOptions
    options_json: str


def check_call(
    session: Session, source: str, target: str, budget: str, name: str | None, options: str
) -> FitCall:
    seconds = parse_budget(budget)
    found = session.resolve(source)
    column = found.column(target)
    parsed = parse_options(options, found)
    check_options(parsed)
    _check_target(column, parsed)
    _check_width(found, parsed)
    parsed = within_limits(session, parsed, seconds)
    chosen = claim_name(session, found, column.name, name)
    return FitCall(found, column, seconds, chosen, parsed, json.dumps(json.loads(options)))


def claim_name(
    session: Session, source: Source, target: str, name: str | None, *, forecast: bool = False
) -> str:
    """The given name or the source's, if a model of this target may have it."""
    chosen = check_name(source.name.replace("@", "_")[:MAX_NAME_LENGTH] if name is None else name)
    default_of = source.identity if name is None else None
    versions.check_can_add(session, chosen, target, default_of, forecast=forecast)
    return chosen


def options_like(manifest: Manifest) -> dict[str, str]:
    """The options that make another fit's model comparable with this one."""
    positive = {"positive": manifest.classes[-1]} if manifest.task == "binary" else {}
    return {"task": manifest.task, "metric": manifest.metric, **positive}


def _check_target(target: SourceColumn, options: FitOptions) -> None:
    if target.family == "other" and not (target.type.endswith("]") or options.task == "multilabel"):
        raise DataError(
            f'The target "{target.name}" has the type {target.type}, which no model predicts'
        )
    if target.name in (*options.exclude, options.weight, options.group, options.time):
        raise InvalidArgument(f'The target "{target.name}" cannot have another part in the options')


def _check_width(source: Source, options: FitOptions) -> None:
    if (columns := len(source.columns) - len(set(options.exclude))) > MAX_COLUMNS:
        raise LimitExceeded(
            f'"{source.name}" has {columns:,} columns to read, and the limit is {MAX_COLUMNS:,}',
            'Select fewer in a view, or name the others in the option "exclude".',
        )


def plan(session: Session, call: FitCall) -> str:
    with start_trainer(session) as trainer:
        planned = trainer.plan(read_rows(session, call).request, session.poll)
    return json.dumps(planned, ensure_ascii=False)


def fit(session: Session, call: FitCall) -> Version:
    session.check_writable()
    with start_trainer(session) as trainer:
        new, result = train(session, trainer, call, read_rows(session, call))
    announce = partial(summarise, session, result=result)
    return save(session, new, call.options.promote, result.fallback, announce)


def save(
    session: Session,
    new: NewVersion,
    promote: bool,
    fallback: bool,
    announce: Callable[[Version], None],
) -> Version:
    keeps_older = fallback and any(v.active for v in versions.history(session, new.name))
    version = versions.add(session, new, activate=promote and not keeps_older)
    announce(version)
    if keeps_older:
        text = f"{version.reference} stays inactive, since the fit reached only a fallback model."
        session.report(Notice(text, warning=True))
    elif not version.active:
        session.report(Notice(f"It stays inactive until automl_promote('{version.reference}')."))
    return version


def train(
    session: Session, trainer: Trainer, call: FitCall, rows: TrainingRows
) -> tuple[NewVersion, FitResult]:
    journal = None
    if session.job:
        rows, journal = rejoin(session, session.job, rows)
        session.job.on_cancel(trainer.stop)
    # Installing on Postgres has compiled the scorer already.
    if session.dialect == "duckdb" and call.seconds >= _SECONDS_TO_SPARE_A_CORE:
        from dbautoml.scoring.native import compile_in_background

        compile_in_background()
    evidence = gather(session, call.source, rows)
    result = trainer.fit(rows.request, session.report, session.poll, journal)
    result = replace(result, findings=rows.findings + result.findings)
    whole = replace(result, features=result.features + rows.unread)
    return evidence.attach(new_version(session, call, rows, whole), result), whole


def read_rows(session: Session, call: FitCall) -> TrainingRows:
    return read_for_training(session, call.source, call.target, call.options, call.seconds)


def new_version(
    session: Session, call: FitCall, rows: TrainingRows, result: FitResult
) -> NewVersion:
    provenance = Provenance(
        origin="fit",
        source=call.source.identity,
        source_sql=call.source.lasting_sql,
        source_rows=rows.request.source_rows,
        training_rows=result.rows,
        budget_seconds=call.seconds,
        fit_seconds=time.monotonic() - session.started,
        options=call.options_json,
    )
    records = (result.features, result.findings, result.stages, result.trials, result.leaderboard)
    return NewVersion(call.name, result.blob, result.manifest, result.score, provenance, records)


def summarise(session: Session, version: Version, result: FitResult) -> None:
    manifest, score = result.manifest, result.score
    task = {
        "binary": f"binary, positive class {manifest.classes[-1] if manifest.classes else ''!r}",
        "multiclass": f"multiclass, {len(manifest.classes)} classes",
    }.get(manifest.task, manifest.task)
    used = sum(feature.used for feature in result.features)
    lines = [
        f'{version.reference} predicts "{version.target}" ({task}) from {used:,} of '
        f"{len(result.features):,} columns; {result.rows:,} rows, {version.fit_seconds:.1f} s."
    ]
    if score.value is not None:
        line = f"{score.metric} {figure(score.value)} on unseen rows"
        if score.low is not None and score.high is not None:
            line += f" (95% interval {figure(score.low)} to {figure(score.high)})"
        if score.baseline is not None:
            line += f"; the baseline has {figure(score.baseline)}"
        lines.append(line + ".")
    for line in lines:
        session.report(Notice(line))
    for finding in result.findings:
        session.report(Notice(finding.message, warning=finding.severity == "warning"))


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
