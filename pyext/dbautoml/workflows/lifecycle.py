"""What happens to a model after its fit: promote, drop, export and import."""

import re
from collections.abc import Sequence

from dbautoml.catalog import versions
from dbautoml.catalog.versions import NewVersion, Provenance, Version
from dbautoml.errors import InUse, InvalidArgument, LimitExceeded
from dbautoml.limits import MAX_BLOB_BYTES, MAX_POSTGRES_BLOB_BYTES
from dbautoml.messages import Notice
from dbautoml.records import FeatureRecord, Score
from dbautoml.references import Reference, check_name
from dbautoml.session import Session

# A model named in a view: the first argument of one of our functions, or a look-up by reference.
_MODEL_IN_SQL = re.compile(
    r"""(?:automl_\w+"?\((?:"?model"? *(?::=|=>) *)?|\.reference = )E?'((?:[^']|'')*)'"""
)


def promote(session: Session, model: str) -> Version:
    if Reference.parse(model).version is None:
        raise InvalidArgument(f'"{model}" names no version', f"Write one, as in {model}@1.")
    session.check_writable()
    with session.atomic():
        versions.lock(session, versions.find(session, model).name)
        version = versions.find(session, model)
        versions.promote(session, version, "promote")
    return version


def drop(session: Session, model: str) -> None:
    reference = Reference.parse(model)
    session.check_writable()
    versions.owned_history(session, reference.name)
    with session.atomic():
        versions.lock(session, reference.name)
        if reference.version is None:
            doomed = versions.owned_history(session, reference.name)
        else:
            doomed = [versions.find(session, model)]
        _refuse_if_in_use(session, reference, doomed)
        versions.drop(session, doomed)
        was_active = any(version.active for version in doomed)
        if was_active and (successor := versions.last_promoted(session, reference.name)):
            versions.promote(session, successor, "drop")
            session.report(Notice(f"{successor.reference} is active again."))


def _refuse_if_in_use(session: Session, reference: Reference, doomed: Sequence[Version]) -> None:
    meanings = {str(reference), *(version.reference for version in doomed)}
    meanings |= {version.name for version in doomed if version.active}
    dependent = [view for view, named in _views_of(session, doomed[0]).items() if named & meanings]
    if dependent:
        message = f'The view {", ".join(sorted(dependent))} depends on the model "{reference}"'
        raise InUse(message, "Drop the view first.")


def _views_of(session: Session, model: Version) -> dict[str, set[str]]:
    """The references in each view whose owner may use this model. No other role's counts."""
    views: dict[str, set[str]] = {}
    for view, sql in session.view_definitions(model.name, model.owner):
        named = (each.replace("''", "'") for each in _MODEL_IN_SQL.findall(sql))
        views.setdefault(view, set()).update(named)
    return views


def prune(session: Session, model: str, keep: int) -> list[Version]:
    """The versions that it dropped."""
    if Reference.parse(model).version is not None:
        raise InvalidArgument(f'"{model}" is one version', "Drop that with automl_drop.")
    if keep < 1:
        raise InvalidArgument(f"The number of versions to keep must be at least 1, not {keep}")
    session.check_writable()
    versions.owned_history(session, model)
    with session.atomic():
        versions.lock(session, model)
        history = versions.owned_history(session, model)
        named = set().union(*_views_of(session, history[0]).values())
        fallback = versions.last_promoted(session, model)
        doomed = [
            version
            for version in history[:-keep]
            if not (version.active or version == fallback or version.reference in named)
        ]
        if doomed:
            versions.drop(session, doomed)
            session.report(Notice(f"Dropped {', '.join(each.reference for each in doomed)}."))
    return doomed


def export(session: Session, model: str) -> bytes:
    blob = versions.read_blob(session, versions.find(session, model))
    if session.dialect == "postgres" and len(blob) > MAX_POSTGRES_BLOB_BYTES:
        message = f'"{model}" is too large for one Postgres value'
        raise LimitExceeded(message, "pg_dump carries it.")
    return blob


def import_blob(session: Session, name: str, blob: bytes) -> Version:
    from dbautoml.forecasting.blob import is_forecast
    from dbautoml.scoring.validate import check_blob

    check_name(name)
    if len(blob) > MAX_BLOB_BYTES:
        raise LimitExceeded(
            f"The blob has {len(blob):,} bytes, and no model has more than {MAX_BLOB_BYTES:,}"
        )
    session.check_writable()
    if is_forecast(blob):
        from dbautoml.workflows import forecast

        return forecast.import_blob(session, name, blob)
    manifest = check_blob(blob, python=session.python)
    features = [FeatureRecord(column.name, column.kind, True, None) for column in manifest.columns]
    score = Score(manifest.metric, None, None, None, None)
    new = NewVersion(name, blob, manifest, score, Provenance("import"), [features])
    return versions.add(session, new, activate=True)
