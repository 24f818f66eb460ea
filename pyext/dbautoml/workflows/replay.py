"""automl_replay: finds the rows of a fit again, and repeats its decisions on them."""

import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dbautoml.analysis.fingerprint import recover
from dbautoml.analysis.snapshot import EXAMPLES_FILE
from dbautoml.catalog import details, versions
from dbautoml.catalog.versions import Version
from dbautoml.errors import DataError, InvalidArgument, UnknownTable
from dbautoml.lineage import Lineage
from dbautoml.messages import Notice
from dbautoml.options import parse_options
from dbautoml.session import Scan, Session, Source, SourceColumn
from dbautoml.training.request import FitRequest
from dbautoml.workflows.allowance import start_trainer, within_limits
from dbautoml.workflows.evidence import ROW_HASHES_FILE, gather, library_versions
from dbautoml.workflows.explain import read_kept
from dbautoml.workflows.fit import FitCall, new_version
from dbautoml.workflows.inspecting import Opened, open_model, optional_column
from dbautoml.workflows.reading import TrainingRows

# A replay has no clock. This only ends one that hangs, in budgets of the fit and then seconds.
_PATIENCE_BUDGETS, _PATIENCE_SECONDS = 30, 3_600
_SAME = 1e-9


def replay(session: Session, model: str, source: str | None) -> Version:
    if versions.find(session, model).task == "forecast":
        raise InvalidArgument(f'"{model}" is a forecast, which has no recorded decisions to replay')
    original = open_model(session, model)
    version = original.version
    session.check_writable()
    lineage = next(iter(details.read_records(session, version, Lineage)), None)
    if lineage is None or lineage.recipe is None:
        raise InvalidArgument(
            f"{version.reference} was not fitted here, so it has nothing to replay"
        )
    call = _call(session, version, lineage, source)
    with start_trainer(session) as trainer:
        rows = TrainingRows(_request(session, original, lineage, call), (), lineage.counted)
        evidence = gather(session, call.source, rows)
        result = trainer.replay(lineage.recipe, rows.request, session.report, session.poll)
    evidence = replace(evidence, lineage=replace(evidence.lineage, replay_of=version.version))
    new = evidence.attach(new_version(session, call, rows, result), result)
    new = replace(new, provenance=replace(new.provenance, origin="replay"))
    added = versions.add(session, new, activate=False)
    session.report(_outcome(original, open_model(session, added.reference), lineage))
    session.report(Notice(f"It stays inactive until automl_promote('{added.reference}')."))
    return added


def _call(session: Session, version: Version, lineage: Lineage, source: str | None) -> FitCall:
    found = session.resolve(source) if source else _original_source(session, version, lineage)
    _columns(found, version, lineage)
    options, seconds = version.options or "{}", version.budget_seconds or 0.0
    target = found.column(version.target)
    allowed = within_limits(session, parse_options(options, found), seconds)
    return FitCall(found, target, seconds, version.name, allowed, options)


def _original_source(session: Session, version: Version, lineage: Lineage) -> Source:
    try:
        return session.resolve(lineage.source_name)
    except UnknownTable:
        raise UnknownTable(
            f"{version.reference} was fitted on {version.source}, which this call cannot reach",
            "If another table has the same rows, pass that as the source.",
        ) from None


def _columns(source: Source, version: Version, lineage: Lineage) -> list[SourceColumn]:
    """Those that the fit read, in its order. Columns added since do not matter."""
    columns = []
    for name, kind in lineage.column_types.items():
        column = optional_column(source, name)
        if column is None or column.name != name:
            raise _changed(source, version, f'the column "{name}" is gone')
        if column.type != kind:
            raise _changed(source, version, f'"{name}" was {kind} and is {column.type}')
        columns.append(column)
    return columns


def _request(session: Session, original: Opened, lineage: Lineage, call: FitCall) -> FitRequest:
    version, columns = original.version, _columns(call.source, original.version, lineage)
    wanted = np.frombuffer(original.model.file(ROW_HASHES_FILE) or b"", "<u8")
    with closing(session.batches(call.source, Scan(columns, labels=call.target))) as batches:
        found = recover(wanted, batches, len(columns))
    if lineage.counted and found.scanned != version.source_rows:
        raise _changed(
            call.source, version, f"it had {version.source_rows:,} rows and has {found.scanned:,}"
        )
    if found.rows is None:
        how = f"{found.missing:,} of the {len(wanted):,} rows that were read are altered or gone"
        raise _changed(call.source, version, how)
    return FitRequest(
        table=found.rows.remove_column(len(columns)),
        target=call.target.name,
        labels=found.rows.column(len(columns)),
        target_type=call.target.type,
        source_rows=version.source_rows or len(wanted),
        options=call.options,
        started=session.started,
        deadline=time.monotonic() + _PATIENCE_BUDGETS * call.seconds + _PATIENCE_SECONDS,
    )


def _changed(source: Source, version: Version, how: str) -> DataError:
    return DataError(
        f'"{source.name}" has changed since {version.reference} was fitted: {how}',
        "Pass a copy of the old rows as the source, or fit a new version.",
    )


def _outcome(original: Opened, repeated: Opened, lineage: Lineage) -> Notice:
    """Says whether the two agree, on the rows that were kept of the fit."""
    rows: pa.Table = read_kept(original.model, EXAMPLES_FILE).table
    rows = rows if len(rows) else pa.table({"row": [0]})
    names = f"{repeated.version.reference} and {original.version.reference}"
    if repeated.model.manifest.columns == original.model.manifest.columns:
        before, after = (each.model.scorer.score(rows).values for each in (original, repeated))
        if np.allclose(before, after, rtol=_SAME, atol=_SAME):
            return Notice(f"{names} give the same predictions, checked on {len(rows):,} rows.")
    upgrades = [
        f"{name} was {number} and is {library_versions().get(name)}"
        for name, number in lineage.libraries.items()
        if library_versions().get(name) != number
    ]
    cause = "; ".join(upgrades) or "another processor can round differently"
    return Notice(f"{names} give different predictions: {cause}.", warning=True)
