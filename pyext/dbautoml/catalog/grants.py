"""Who may score with a model besides its owner. A grant covers every version of a name."""

from datetime import UTC, datetime

from dbautoml.quoting import role_name
from dbautoml.session import Session


def holds(session: Session, name: str) -> bool:
    """Whether the caller has a grant, of its own or inherited."""
    sql = "SELECT automl.is_granted($1, $2::name)"
    return bool(session.catalog(sql, name, role_name(session.user()))[0][0])


def grantees(session: Session, name: str) -> list[str]:
    """As GRANT spells them. Roles that have been dropped are left out."""
    rows = session.catalog(
        "SELECT coalesce(grantee::text, 'PUBLIC') FROM automl.stored_grants "
        "WHERE name = $1 AND (grantee IS NULL OR grantee::oid IN (SELECT oid FROM pg_roles))",
        name,
    )
    return [grantee for (grantee,) in rows]


def add(session: Session, name: str, role: str | None) -> None:
    """None is PUBLIC. Call this and `remove` with the name locked."""
    remove(session, name, role)
    session.catalog(
        "INSERT INTO automl.stored_grants VALUES ($1, $2::regrole, $3, $4)",
        *(name, role, role_name(session.user()), datetime.now(UTC)),
    )


def remove(session: Session, name: str, role: str | None) -> bool:
    """Whether there was such a grant."""
    rows = session.catalog(
        "DELETE FROM automl.stored_grants "
        "WHERE name = $1 AND grantee IS NOT DISTINCT FROM $2::regrole RETURNING name",
        *(name, role),
    )
    return bool(rows)
