"""automl_report: gathers what is known of a version, and has it drawn."""

from datetime import UTC, datetime

from dbautoml.analysis import effects, snapshot
from dbautoml.analysis.report.facts import Behaviour, Facts, History, Records
from dbautoml.analysis.report.page import render
from dbautoml.analysis.words import leading_words
from dbautoml.catalog import details, versions
from dbautoml.catalog.versions import Forecasts, Version
from dbautoml.lineage import Lineage
from dbautoml.records import (
    FeatureRecord,
    Finding,
    LeaderboardEntry,
    Score,
    StageRecord,
    TrialRecord,
)
from dbautoml.session import Session
from dbautoml.workflows import explain
from dbautoml.workflows.inspecting import open_model
from dbautoml.workflows.serving import Served

_DEPENDENCE_CHARTS = 6


def report(session: Session, model: str) -> str:
    version = versions.find(session, model)
    records = _records(session, version)
    if version.task == Forecasts.task:
        from dbautoml.workflows import forecast_report

        return forecast_report.report(session, version, records)
    served = open_model(session, version.reference).model
    held_out = served.file(snapshot.HELD_OUT_FILE)
    facts = Facts(
        **vars(records),
        manifest=served.manifest,
        held_out=None if held_out is None else snapshot.read_held_out(held_out),
        behaviour=_behaviour(served),
    )
    return render(facts, session.poll)


def _records(session: Session, version: Version) -> Records:
    return Records(
        reference=version.reference,
        score=Score(
            version.metric, version.score, version.score_low, version.score_high, version.baseline
        ),
        history=_history(session, version),
        features=details.read_records(session, version, FeatureRecord),
        findings=details.read_records(session, version, Finding),
        stages=details.read_records(session, version, StageRecord),
        trials=details.read_records(session, version, TrialRecord),
        leaderboard=details.read_records(session, version, LeaderboardEntry),
    )


def _history(session: Session, version: Version) -> History:
    ((created,),) = session.catalog(
        "SELECT date_part('epoch', created_at) FROM automl.stored_versions WHERE ticket = $1",
        version.ticket,
    )
    return History(
        origin=version.origin,
        created_at=datetime.fromtimestamp(created, UTC),
        active=version.active,
        source=version.source,
        source_rows=version.source_rows,
        training_rows=version.training_rows,
        budget_seconds=version.budget_seconds,
        fit_seconds=version.fit_seconds,
        options=version.options,
        lineage=next(iter(details.read_records(session, version, Lineage)), None),
    )


def _behaviour(model: Served) -> Behaviour | None:
    columns = model.manifest.columns
    if not columns or model.file(snapshot.EXAMPLES_FILE) is None:
        return None
    importance, background = explain.importance(model), explain.background_of(model)
    # A text has no range of values to draw a curve over.
    positions = {column.name: at for at, column in enumerate(columns) if column.kind != "text"}
    leaders = [positions[row.feature] for row in importance if row.feature in positions]
    curves = [
        (columns[at], effects.dependence(model.scorer, background, at))
        for at in leaders[:_DEPENDENCE_CHARTS]
    ]
    words = [
        (column, leading_words(model.scorer, background, at, model.poll))
        for at, column in enumerate(columns)
        if column.kind == "text"
    ]
    return Behaviour(explain.explained_examples(model), importance, curves, words)
