"""automl_grant and automl_revoke."""

from dbautoml.catalog import grants, versions
from dbautoml.errors import InvalidArgument, UnknownModel
from dbautoml.messages import Notice
from dbautoml.quoting import identifier, split_name
from dbautoml.references import Reference
from dbautoml.session import Session


def grant(session: Session, model: str, role: str) -> None:
    if not _has_roles(session, model):
        return
    with session.atomic():
        versions.lock_owned(session, model)
        grants.add(session, model, _find_role(session, role))
        session.users_changed(model)


def revoke(session: Session, model: str, role: str) -> None:
    if not _has_roles(session, model):
        return
    with session.atomic():
        versions.lock_owned(session, model)
        if not grants.remove(session, model, _find_role(session, role)):
            session.report(Notice(f'"{role}" had no grant of its own on "{model}".', warning=True))
            return
        versions.renew_tickets(session, model)
        session.users_changed(model)


def _has_roles(session: Session, model: str) -> bool:
    reference = Reference.parse(model)
    versions.owned_history(session, reference.name)
    if reference.version is not None:
        raise InvalidArgument("A grant covers every version", f"Write '{reference.name}'.")
    session.check_writable()
    if session.dialect == "duckdb":
        text = "DuckDB has no roles: whoever can open the file can use its models."
        session.report(Notice(text, warning=True))
    return session.dialect != "duckdb"


def _find_role(session: Session, role: str) -> str | None:
    """A role as GRANT would read it; None for PUBLIC."""
    name = ".".join(split_name(role, fold=True))
    if name == "public":
        return None
    if not session.catalog("SELECT 1 FROM pg_roles WHERE rolname::text = $1", name):
        raise UnknownModel(f'No such role: "{name}"')
    return identifier(name)
