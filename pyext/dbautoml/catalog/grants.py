"""Who may score with a model besides its owner. A grant covers every version of a name."""

from datetime import UTC, datetime

from dbautoml.quoting import role_name
from dbautoml.session import Catalog, Session

_DROPPED = "({}::oid NOT IN (SELECT oid FROM pg_roles))"


def holds(session: Session, name: str) -> bool:
    """Whether the caller has a grant, of its own or inherited."""
    sql = "SELECT automl.is_granted($1, $2::name)"
    return bool(session.catalog(sql, name, role_name(session.user()))[0][0])


def grantees(session: Session, name: str) -> list[str]:
    """As GRANT spells them. Roles that have been dropped are left out."""
    rows = session.catalog(
        "SELECT coalesce(grantee::text, 'PUBLIC') FROM automl.stored_grants "
        f"WHERE name = $1 AND (grantee IS NULL OR NOT {_DROPPED.format('grantee')})",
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


def forget_dropped_roles(catalog: Catalog) -> None:
    """Their models become the administrator's. With no extension, nothing filters a dump."""
    administrator = "(SELECT nspowner FROM pg_namespace WHERE nspname = 'automl')"
    for statement, role in (
        (f"UPDATE automl.stored_versions SET owner = {administrator}", "owner"),
        ("DELETE FROM automl.stored_grants", "grantee"),
        ("DELETE FROM automl.stored_jobs", "submitter"),
    ):
        catalog.catalog(f"{statement} WHERE {_DROPPED.format(role)}")
