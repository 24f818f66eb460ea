"""Finds, adds, promotes and drops the versions of a model. Rights are checked here."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Literal

from dbautoml.catalog import details, grants
from dbautoml.errors import NameTaken, PermissionDenied, UnknownModel
from dbautoml.manifest import Manifest
from dbautoml.quoting import role_name
from dbautoml.records import Score
from dbautoml.references import Reference, explain_absence
from dbautoml.session import ServedVersion, Session


@dataclass(frozen=True)
class Version(ServedVersion):
    """A row of `automl.stored_versions`."""

    owner: str | None
    active: bool
    task: str
    target: str
    metric: str
    score: float | None
    score_low: float | None
    score_high: float | None
    baseline: float | None
    fit_seconds: float | None
    origin: str
    parent: int | None
    source: str | None
    source_sql: str | None
    source_rows: int | None
    training_rows: int | None
    budget_seconds: float | None
    options: str | None


@dataclass(frozen=True)
class Provenance:
    origin: Literal["fit", "retrain", "replay", "import", "distil"]
    parent: int | None = None  # the version that this one was made from
    source: str | None = None
    # A name for `Session.resolve`, unless the source was temporary.
    source_sql: str | None = None
    source_rows: int | None = None
    training_rows: int | None = None
    budget_seconds: float | None = None
    fit_seconds: float | None = None
    options: str | None = None


@dataclass(frozen=True)
class Forecasts:
    """What the catalog needs to know of a forecast model, whose manifest is its own."""

    target: str
    task: str = "forecast"


@dataclass(frozen=True)
class NewVersion:
    name: str
    blob: bytes
    manifest: Manifest | Forecasts
    score: Score
    provenance: Provenance
    # Each is a sequence of one of the kinds in `details.RECORD_TABLES`.
    records: Sequence[Sequence[Any]] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)


def history(session: Session, name: str) -> list[Version]:
    """Every version of this name, oldest first, whoever owns it."""
    columns = ", ".join(each.name for each in fields(Version))
    rows = session.catalog(
        f"SELECT {columns} FROM automl.stored_versions WHERE name = $1 ORDER BY version", name
    )
    return [Version(*row) for row in rows]


def find(session: Session, model: str) -> Version:
    """The version that `model` means, if the caller owns it."""
    reference = Reference.parse(model)
    return choose(owned_history(session, reference.name), reference)


def find_granted(session: Session, model: str) -> Version:
    """The version that `model` means, if the caller may score with it."""
    reference = Reference.parse(model)
    versions = history(session, reference.name)
    if versions and (session.owns(versions[0].owner) or grants.holds(session, reference.name)):
        return choose(versions, reference)
    return find(session, model)


def choose(versions: Sequence[Version], reference: Reference) -> Version:
    for version in versions:
        if version.active if reference.version is None else version.version == reference.version:
            return version
    raise explain_absence(reference, [Reference(v.name, v.version) for v in versions], False)


def owned_history(session: Session, name: str) -> list[Version]:
    versions = history(session, name)
    if versions and session.owns(versions[0].owner):
        return versions
    if versions and grants.holds(session, name):
        hint = "A grant allows scoring and explaining, and the rest is the owner's."
        raise PermissionDenied(f'Permission denied for the model "{name}"', hint)
    names = session.catalog("SELECT DISTINCT name, owner FROM automl.stored_versions")
    own = [Reference(known) for known, owner in names if session.owns(owner)]
    raise explain_absence(Reference(name), own, name_exists=bool(versions))


def read_blob(session: Session, version: ServedVersion) -> bytes:
    blob = details.read_file(session, version)
    if blob is None:
        raise UnknownModel(f'The model "{version.reference}" has just been dropped')
    return blob


def check_can_add(
    session: Session, name: str, target: str, source: str | None = None, *, forecast: bool = False
) -> None:
    """Refuses a name that means something else. Give `source` where the name is its default."""
    versions = history(session, name)
    if not versions:
        return
    hint = "Give this model another name."
    if not session.owns(versions[0].owner):
        raise PermissionDenied(f'Permission denied: the model "{name}" is another role\'s', hint)
    if versions[-1].target.casefold() != target.casefold():
        raise NameTaken(f'The model "{name}" predicts "{versions[-1].target}"', hint)
    if (versions[-1].task == "forecast") != forecast:
        raise NameTaken(f'The model "{name}" {"is not" if forecast else "is"} a forecast', hint)
    last_source = next((each.source for each in reversed(versions) if each.source), None)
    if source is not None and last_source != source:
        origin = f"was fitted from {last_source}" if last_source else "was imported"
        hint = f"Give this model another name, or pass name => '{name}' to add a version."
        raise NameTaken(f'The model "{name}" {origin}, not from {source}', hint)


def add(session: Session, new: NewVersion, *, activate: bool) -> Version:
    with session.atomic():
        ((number,),) = session.catalog(
            "INSERT INTO automl.stored_names AS n VALUES ($1, 1) ON CONFLICT (name) "
            "DO UPDATE SET last_version = n.last_version + 1 RETURNING last_version",
            new.name,
        )
        # Again, now that the name is locked: it may have been taken during the fit.
        forecast = isinstance(new.manifest, Forecasts)
        check_can_add(session, new.name, new.manifest.target, forecast=forecast)
        _insert(session, new, number)
        version = history(session, new.name)[-1]
        for file, content in {details.MODEL_FILE: new.blob, **new.files}.items():
            details.write_file(session, version, file, content)
        for records in new.records:
            details.write_records(session, version, records)
        if not (session.job and session.job.was_cancelled()) and activate:
            promote(session, version, new.provenance.origin)
        session.changed(new.name, added=[version.ticket])
        session.poll()
        return history(session, new.name)[-1]


def _insert(session: Session, new: NewVersion, number: int) -> None:
    earlier = history(session, new.name)
    values = asdict(new.provenance) | {
        "name": new.name,
        "version": number,
        "ticket": secrets.token_hex(16),
        # A model has one owner, also when a superuser refits it.
        "owner": earlier[0].owner if earlier else session.user(),
        "active": False,
        "task": new.manifest.task,
        "target": new.manifest.target,
        "prediction_type": (
            "double precision"
            if isinstance(new.manifest, Forecasts)
            else session.prediction_type(new.manifest)
        ),
        "metric": new.score.metric,
        "score": new.score.value,
        "score_low": new.score.low,
        "score_high": new.score.high,
        "baseline": new.score.baseline,
        "created_at": datetime.now(UTC),
        "size_bytes": len(new.blob),
    }
    values = {column: value for column, value in values.items() if value is not None}
    casts = {"options": "::json", "owner": "::regrole"}
    marks = ", ".join(f"${at}{casts.get(column, '')}" for at, column in enumerate(values, start=1))
    session.catalog(
        f"INSERT INTO automl.stored_versions ({', '.join(values)}) VALUES ({marks})",
        *values.values(),
    )


def lock(session: Session, name: str) -> None:
    """Until the transaction ends, nobody else adds, promotes or drops a version of this name."""
    session.catalog(
        "UPDATE automl.stored_names SET last_version = last_version WHERE name = $1", name
    )


def lock_owned(session: Session, name: str) -> list[Version]:
    """Locks a name of the caller's, and gives its versions as they are from then on."""
    lock(session, name)
    return owned_history(session, name)


def promote(session: Session, version: Version, reason: str) -> None:
    """Makes this the one active version. Call it with the name locked."""
    now = datetime.now(UTC)
    session.catalog(
        "INSERT INTO automl.stored_promotions "
        "WITH earlier AS (SELECT * FROM automl.stored_promotions WHERE name = $1) "
        "SELECT $1, (SELECT count(*) FROM earlier), $2, "
        "(SELECT version FROM earlier ORDER BY position DESC LIMIT 1), $3, $4, $5",
        *(version.name, version.version, reason, role_name(session.user()), now),
    )
    session.catalog(
        "UPDATE automl.stored_versions SET active = false WHERE name = $1 AND active", version.name
    )
    session.catalog(
        "UPDATE automl.stored_versions SET active = true, promoted_at = $3 "
        "WHERE name = $1 AND version = $2",
        *(version.name, version.version, now),
    )
    session.changed(version.name)


def renew_tickets(session: Session, name: str) -> None:
    """Those that a role saw while it had a grant are then worth nothing."""
    versions = history(session, name)
    for version in versions:
        session.catalog(
            "UPDATE automl.stored_versions SET ticket = $3 WHERE name = $1 AND version = $2",
            *(name, version.version, secrets.token_hex(16)),
        )
    session.changed(name, dropped=[version.ticket for version in versions])


def last_promoted(session: Session, name: str) -> Version | None:
    """Of the inactive versions, the one that was active last."""
    rows = session.catalog(
        "SELECT version FROM automl.stored_versions "
        "WHERE name = $1 AND NOT active AND promoted_at IS NOT NULL "
        "ORDER BY promoted_at DESC LIMIT 1",
        name,
    )
    return find(session, f"{name}@{rows[0][0]}") if rows else None


def drop(session: Session, versions: Sequence[Version]) -> None:
    """Deletes versions of one name. Call it with the name locked."""
    name = versions[0].name
    for version in versions:
        details.delete(session, version)
        session.catalog(
            "DELETE FROM automl.stored_versions WHERE name = $1 AND version = $2",
            *(name, version.version),
        )
    if not history(session, name):
        for table in ("promotions", "grants", "names"):
            session.catalog(f"DELETE FROM automl.stored_{table} WHERE name = $1", name)
        session.users_changed(name)
    session.changed(name, dropped=[version.ticket for version in versions])
