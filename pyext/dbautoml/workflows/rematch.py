"""What a retraining repeats of the active version's fit, unless its caller says otherwise."""

from dbautoml.budget import DEFAULT_BUDGET
from dbautoml.catalog.versions import Version
from dbautoml.errors import UnknownTable
from dbautoml.session import Session
from dbautoml.workflows.distil import own_source


def source_name(session: Session, champion: Version, given: str | None) -> str:
    if given is not None:
        return given
    if own_source(session, champion) is None:
        raise UnknownTable(
            f"The source of {champion.reference} is not here",
            "Name a table of its rows as the third argument.",
        )
    return str(champion.source_sql)


def budget(champion: Version, given: str | None) -> str:
    if given is not None:
        return given
    return f"{champion.budget_seconds:f}" if champion.budget_seconds else DEFAULT_BUDGET
