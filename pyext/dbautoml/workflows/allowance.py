"""What the administrator allows a fit: its share of the machine, and what it may reach."""

from collections.abc import Sequence
from dataclasses import replace

from dbautoml.catalog import settings
from dbautoml.errors import LimitExceeded, PermissionDenied
from dbautoml.messages import Notice
from dbautoml.options import FitOptions
from dbautoml.quoting import literal
from dbautoml.session import Session
from dbautoml.training.client import Trainer
from dbautoml.training.limits import default_memory


def resources(
    session: Session, threads: int | None, memory: int | None, seconds: float
) -> tuple[int | None, int | None]:
    """The threads and memory that the fit gets. A budget past the cap is refused."""
    caps = settings.read(session)
    if caps.max_budget is not None and seconds > caps.max_budget:
        raise LimitExceeded(
            f"The budget of {seconds:g} s is past the limit of {caps.max_budget:g} s",
            "Give a shorter budget, or ask the administrator to raise max_budget.",
        )
    # No role may take the memory that a shared server needs.
    most_memory = caps.max_memory or (default_memory() if session.dialect == "postgres" else None)
    if threads and caps.max_threads and threads > caps.max_threads:
        session.report(Notice(f"The setting max_threads allows {caps.max_threads}."))
    if memory and most_memory and memory > most_memory:
        session.report(Notice(f"The setting max_memory allows {most_memory / 2**20:,.0f} MB."))
    memory = _least(memory, most_memory) if memory else caps.max_memory
    return _least(threads, caps.max_threads), memory


def _least(*values: int | None) -> int | None:
    return min(filter(None, values), default=None)


def within_limits(session: Session, options: FitOptions, seconds: float) -> FitOptions:
    threads, memory = resources(session, options.threads, options.memory, seconds)
    options = replace(options, threads=threads, memory=memory)
    if session.dialect == "duckdb":  # The caller is the administrator, and names what it likes.
        return options
    lists = settings.read(session)
    if options.scheduler is not None:
        _check_listed("schedulers", options.scheduler, lists.schedulers)
    if options.encoder is not None or options.text != "ngrams":
        _check_listed("encoders", options.encoder, lists.encoders)
    return replace(options, encoders=lists.encoders)


def _check_listed(setting: str, wanted: str | None, listed: Sequence[str]) -> None:
    """With nothing named, any on the list will do."""
    if wanted in listed or (listed and wanted is None):
        return
    hint = f"The administrator can run automl_set('{setting}', {literal(wanted or 'NAME')})."
    if listed:
        hint = f"Choose one of: {', '.join(listed)}."
    what = "there are no" if wanted is None else f'"{wanted}" is not among the'
    raise PermissionDenied(f"Permission denied: {what} {setting} that this database allows", hint)


def start_trainer(session: Session, preload: str | None = None) -> Trainer:
    """A training process to enter, if there is room for another."""
    most = settings.read(session).max_concurrent_fits
    if not session.take_fit_slot(most):
        raise LimitExceeded(
            f"The setting max_concurrent_fits allows {most} fits at a time in this database",
            "Try again later, or queue the fit for a worker with automl_fit_async.",
        )
    polite = session.dialect == "postgres"
    return Trainer(session.python, polite, preload) if preload else Trainer(session.python, polite)
