"""automl_fit_forecast: check everything cheap, read, search in a child process, save."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from dbautoml.analysis.fingerprint import hash_rows
from dbautoml.analysis.report.forecast_facts import BACKTEST_FILE
from dbautoml.budget import parse_budget
from dbautoml.catalog.versions import Forecasts, NewVersion, Provenance, Version
from dbautoml.errors import InvalidArgument, LimitExceeded
from dbautoml.forecasting.options import MAX_HORIZON, ForecastOptions, parse_options
from dbautoml.forecasting.request import ForecastRequest, ForecastResult
from dbautoml.messages import Notice
from dbautoml.records import Progress
from dbautoml.session import Session, Source, SourceColumn
from dbautoml.workflows.allowance import resources, start_trainer
from dbautoml.workflows.evidence import lineage_of
from dbautoml.workflows.fit import claim_name, figure, save
from dbautoml.workflows.forecast import read_all
from dbautoml.workflows.inspecting import optional_column
from dbautoml.workflows.resuming import rejoin_whole

_PIPELINE = "dbautoml.forecasting.fitting.pipeline"
# Reading may take the whole budget, or this long, before the fit gives up.
_LEAST_READING_SECONDS = 30
_SECONDS_BETWEEN_REPORTS = 2


@dataclass(frozen=True)
class ForecastArguments:
    """Those of automl_fit_forecast, as they were given."""

    source: str
    target: str
    time_column: str
    horizon: int
    budget: str
    name: str | None
    options: str


@dataclass(frozen=True)
class ForecastCall:
    """The arguments of a forecast fit, checked against the source and the catalog."""

    source: Source
    target: SourceColumn
    time: SourceColumn
    horizon: int
    seconds: float
    name: str
    options: ForecastOptions
    options_json: str
    future: Source | None

    @property
    def known(self) -> list[SourceColumn]:
        """The future table's columns that may drive the target."""
        taken = (self.target.name, self.time.name, *self.options.series, *self.options.exclude)
        folded = {name.casefold() for name in taken}
        columns = self.future.columns if self.future else ()
        return [c for c in columns if c.name.casefold() not in folded and c.family != "other"]


def check_call(session: Session, given: ForecastArguments) -> ForecastCall:
    seconds, source = parse_budget(given.budget), session.resolve(given.source)
    target, moment = source.column(given.target), source.column(given.time_column)
    options, horizon = parse_options(given.options, source), given.horizon
    if not 1 <= horizon <= MAX_HORIZON:
        raise InvalidArgument(f"The horizon must be from 1 to {MAX_HORIZON} periods, not {horizon}")
    _check_roles(target, moment, options)
    threads, memory = resources(session, options.threads, options.memory, seconds)
    future = None if options.future is None else session.resolve(options.future)
    lasting = future.lasting_sql if future else None
    call = ForecastCall(
        source=source,
        target=target,
        time=moment,
        horizon=horizon,
        seconds=seconds,
        name=claim_name(session, source, target.name, given.name, forecast=True),
        options=replace(options, threads=threads, memory=memory, future=lasting),
        options_json=json.dumps(json.loads(given.options)),
        future=future,
    )
    if future and not (future.column(moment.name) and call.known):
        raise InvalidArgument(f'"{future.name}" has no column besides the keys and the time')
    return call


def _check_roles(target: SourceColumn, time: SourceColumn, options: ForecastOptions) -> None:
    if target.name == time.name and options.aggregate != "count":
        raise InvalidArgument(f'"{time.name}" cannot be both the target and the time')
    for column in (target, time):
        if column.name in options.series:
            raise InvalidArgument(f'"{column.name}" cannot also be in the option "series"')
    if time.family in ("boolean", "money", "time", "interval"):
        raise InvalidArgument(f'The time "{time.name}" has the type {time.type}, which has no date')


def fit(session: Session, call: ForecastCall) -> Version:
    session.check_writable()
    new, result = train(session, call)
    announce = partial(summarise, session, call, result)
    return save(session, new, call.options.promote, result.fallback, announce)


def train(
    session: Session, call: ForecastCall, rival: bytes | None = None
) -> tuple[NewVersion, ForecastResult]:
    with start_trainer(session, _PIPELINE) as trainer:
        request, journal = replace(_read(session, call), rival=rival), None
        lineage = lineage_of(session, call.source, request.table, hash_rows(request.table), True)
        if job := session.job:
            request, journal = rejoin_whole(session, job, request, lineage.fingerprint)
            job.on_cancel(trainer.stop)
        result = trainer.call(
            f"{_PIPELINE}.fit", request, ForecastResult, session.report, session.poll, journal
        )
    provenance = Provenance(
        origin="fit",
        source=call.source.identity,
        source_sql=call.source.lasting_sql,
        source_rows=len(request.table),
        training_rows=result.rows,
        budget_seconds=call.seconds,
        fit_seconds=time.monotonic() - session.started,
        options=call.options_json,
    )
    records = (result.features, result.findings, result.stages, result.trials, result.leaderboard)
    files = {BACKTEST_FILE: result.backtest} if result.backtest else {}
    kind = Forecasts(call.target.name)
    new = NewVersion(
        call.name, result.blob, kind, result.score, provenance, [*records, [lineage]], files
    )
    return new, result


def _read(session: Session, call: ForecastCall) -> ForecastRequest:
    source, future, options = call.source, call.future, call.options
    shared = {c.name: optional_column(source, c.name) for c in call.known}
    wanted = [call.target, call.time, *map(source.column, options.series), *shared.values()]
    columns = list(dict.fromkeys(filter(None, wanted)))
    table = read_all(session, source, columns, options.memory, _watch(session, call))
    names, plans = [own.name if own else name for name, own in shared.items()], None
    if future:
        keys = (optional_column(future, name) for name in options.series)
        columns = [future.column(call.time.name), *filter(None, keys), *call.known]
        plans = read_all(session, future, columns, options.memory, _watch(session, call))
    ((zone,),) = session.query("SELECT current_setting('TimeZone')")
    saving = min(0.1 + 0.01 * call.seconds + 1e-6 * len(table), call.seconds / 4)
    return ForecastRequest(
        table=table,
        target=call.target.name,
        time=call.time.name,
        horizon=call.horizon,
        options=options,
        known=tuple(names),
        future=plans,
        session_zone=zone,
        started=session.started,
        deadline=session.started + call.seconds - saving,
    )


def _watch(session: Session, call: ForecastCall) -> Callable[[int], None]:
    reported = time.monotonic()

    def on_batch(rows: int) -> None:
        nonlocal reported
        now = time.monotonic()
        if now - session.started > max(call.seconds, _LEAST_READING_SECONDS):
            raise LimitExceeded(
                f"Reading took the whole budget, after {rows:,} rows, and a forecast needs all",
                "Give it more time, or group the rows by period in a table.",
            )
        if now - reported > _SECONDS_BETWEEN_REPORTS:
            share = (now - session.started) / call.seconds
            session.report(Progress("read", f"{rows:,} rows", share))
            reported = now

    return on_batch


def summarise(
    session: Session, call: ForecastCall, result: ForecastResult, version: Version
) -> None:
    score = result.score
    text = (
        f'{version.reference} forecasts "{version.target}" {call.horizon:,} ahead for '
        f"{result.summary}; {result.rows:,} rows, {version.fit_seconds:.1f} s."
    )
    session.report(Notice(text))
    if score.value is not None and score.baseline is not None:
        text = f"{score.metric} {figure(score.value)} on a window that steered no choice"
        session.report(Notice(f"{text}; naive has {figure(score.baseline)}."))
    for finding in result.findings:
        session.report(Notice(finding.message, warning=finding.severity == "warning"))
