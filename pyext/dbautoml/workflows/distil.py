"""Finds or makes a version that is small enough to be written as SQL."""

import json
from dataclasses import dataclass, replace

from dbautoml.catalog import settings, versions
from dbautoml.catalog.versions import Version
from dbautoml.errors import InvalidArgument
from dbautoml.messages import Notice
from dbautoml.options import parse_options
from dbautoml.scoring.blob import read_blob
from dbautoml.scoring.model import Model
from dbautoml.scoring.sql import obstacle
from dbautoml.scoring.sql.limits import lasting_obstacle
from dbautoml.session import Session, Source
from dbautoml.workflows.allowance import start_trainer, within_limits
from dbautoml.workflows.evidence import gather
from dbautoml.workflows.fit import FitCall, new_version, options_like, read_rows, summarise
from dbautoml.workflows.inspecting import own_source

DEFAULT_SECONDS = 30


@dataclass(frozen=True)
class SqlReady:
    version: Version
    model: Model


def sql_ready(
    session: Session, version: Version, fallback: Source | None, seconds: float | None
) -> SqlReady:
    """The version itself, or else an inactive one that imitates it.

    It learns from the version's own source, or from `fallback` where that is gone.
    """
    blob = versions.read_blob(session, version)
    model = read_blob(blob)
    reason = obstacle(model)
    if reason is None:
        return SqlReady(version, model)
    if lasting_obstacle(model):
        hint = 'Use automl_score, or a view without the option "sql".'
        raise InvalidArgument(f"{version.reference} cannot be SQL, because {reason}", hint)
    earlier = [
        each
        for each in versions.history(session, version.name)
        if each.origin == "distil" and each.parent == version.version
    ]
    if earlier and seconds is None:
        small = earlier[-1]
    else:
        source = _training_source(session, version, fallback, reason)
        small = _distil(session, version, blob, model, source, seconds or _default_seconds(session))
    text = (
        f"{version.reference} cannot be SQL, because {reason}. "
        f"This SQL is {small.reference}, a smaller model that imitates it; see automl.findings."
    )
    session.report(Notice(text, warning=True))
    return SqlReady(small, read_blob(versions.read_blob(session, small)))


def _default_seconds(session: Session) -> float:
    return min(DEFAULT_SECONDS, settings.read(session).max_budget or DEFAULT_SECONDS)


def _training_source(
    session: Session, version: Version, fallback: Source | None, reason: str
) -> Source:
    for source in (own_source(session, version), fallback):
        names = {column.name.casefold() for column in source.columns} if source else ()
        if source and version.target.casefold() in names:
            return source
    raise InvalidArgument(
        f"{version.reference} cannot be SQL, because {reason}",
        f'To distil it into a smaller model, name a source that has the column "{version.target}".',
    )


def _distil(
    session: Session, version: Version, blob: bytes, model: Model, source: Source, seconds: float
) -> Version:
    session.check_writable()
    manifest = model.manifest
    given = json.loads(version.options or "{}") if source.identity == version.source else {}
    text = json.dumps(given | options_like(manifest))
    target = source.column(version.target)
    options = within_limits(session, parse_options(text, source), seconds)
    call = FitCall(source, target, seconds, version.name, options, text)
    with start_trainer(session) as trainer:
        rows = read_rows(session, call)
        evidence = gather(session, source, rows)
        result = trainer.distil(blob, rows.request, session.report, session.poll)
    new = evidence.attach(new_version(session, call, rows, result), result)
    provenance = replace(new.provenance, origin="distil", parent=version.version)
    small = versions.add(session, replace(new, provenance=provenance), activate=False)
    summarise(session, small, result)
    return small
