"""What retraining is for every kind of model: what it repeats, and who is active afterwards."""

from dataclasses import dataclass, replace

from dbautoml.budget import DEFAULT_BUDGET
from dbautoml.catalog import details, versions
from dbautoml.catalog.versions import NewVersion, Version
from dbautoml.errors import UnknownTable
from dbautoml.messages import Notice
from dbautoml.records import Finding
from dbautoml.session import Session
from dbautoml.workflows.inspecting import own_source


@dataclass(frozen=True)
class Verdict:
    figures: str  # what follows "b against a"
    is_worse: bool
    is_fallback: bool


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


def add_challenger(session: Session, new: NewVersion, champion: Version) -> Version:
    provenance = replace(new.provenance, origin="retrain", parent=champion.version)
    return versions.add(session, replace(new, provenance=provenance), activate=False)


def decide(session: Session, challenger: Version, champion: Version, verdict: Verdict) -> Version:
    """Promotes the challenger if nothing is in the way, records why, and gives the active one."""
    with session.atomic():
        versions.lock(session, champion.name)
        active = versions.find(session, champion.name)
        obstacles = {
            "the job was cancelled": session.job and session.job.was_cancelled(),
            f"{active.reference} was promoted meanwhile": active.version != champion.version,
            "the fit reached only a fallback model": verdict.is_fallback,
            "it is worse": verdict.is_worse,
        }
        obstacle = next((reason for reason, holds in obstacles.items() if holds), None)
        text = f"{challenger.reference} against {champion.reference} {verdict.figures}. "
        text += f"It stays inactive, since {obstacle}." if obstacle else "It is now active."
        finding = Finding("retrain", "warning" if obstacle else "note", None, text)
        earlier = details.read_records(session, challenger, Finding)
        details.write_records(session, challenger, [finding], first=len(earlier))
        if not obstacle:
            versions.promote(session, challenger, "retrain")
    session.report(Notice(text, warning=bool(obstacle)))
    return versions.find(session, champion.name)
