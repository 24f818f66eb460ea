"""Jobs as their submitters see them. Rights are checked here; `queue` is the worker's side."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Literal

from dbautoml.errors import PermissionDenied, UnknownModel
from dbautoml.session import Catalog, Session

State = Literal["queued", "running", "cancelling", "done", "failed", "cancelled"]
FINISHED: tuple[State, ...] = ("done", "failed", "cancelled")

# DuckDB locks no rows. There, `atomic` makes writers take turns.
LOCKING = {"duckdb": "", "postgres": " FOR UPDATE"}
_NEW_JOB = {
    "duckdb": "SELECT coalesce(max(id), 0) + 1, NULL FROM automl.stored_jobs",
    "postgres": "SELECT nextval('automl.job_ids'), quote_ident(session_user)",
}


@dataclass(frozen=True)
class Job:
    """A row of `automl.stored_jobs`."""

    id: int
    function: str
    arguments: str
    submitter: str | None
    login: str | None
    settings: str
    state: State
    stage: str | None
    progress: float
    message: str | None
    result: str | None
    error: str | None
    spent_seconds: float
    attempts: int


def add(session: Session, function: str, name: str, arguments: str) -> int:
    with session.atomic():
        ((number, login),) = session.catalog(_NEW_JOB[session.dialect])
        role = "::regrole" if login else ""
        session.catalog(
            "INSERT INTO automl.stored_jobs "
            "(id, function, name, arguments, submitter, login, settings, submitted_at) "
            f"VALUES ($1, $2, $3, $4::json, $5{role}, $6{role}, $7, $8)",
            *(number, function, name, arguments, session.user(), login),
            *(session.job_settings(), datetime.now(UTC)),
        )
        session.dispatch(number)
    return int(number)


def read(catalog: Catalog, number: int, *, lock: bool = False) -> Job | None:
    """With `lock`, inside `atomic`, nobody else changes the job until the transaction ends."""
    columns = ", ".join(each.name for each in fields(Job))
    locking = LOCKING[catalog.dialect] if lock else ""
    sql = f"SELECT {columns} FROM automl.stored_jobs WHERE id = $1{locking}"
    return next((Job(*row) for row in catalog.catalog(sql, number)), None)


def find(session: Session, number: int, *, lock: bool = False) -> Job:
    job = read(session, number, lock=lock)
    if job is None:
        raise UnknownModel(f"No such job: {number}", "They are listed in automl.jobs.")
    if not session.owns(job.submitter):
        raise PermissionDenied(f"Permission denied for the job {number}")
    return job


def set_state(catalog: Catalog, number: int, state: State) -> None:
    catalog.catalog(
        "UPDATE automl.stored_jobs SET state = $2, finished_at = CASE WHEN $3 THEN $4 END "
        "WHERE id = $1",
        *(number, state, state in FINISHED, datetime.now(UTC)),
    )


def requeue(session: Session, number: int) -> None:
    session.catalog("UPDATE automl.stored_jobs SET error = NULL, losses = 0 WHERE id = $1", number)
    set_state(session, number, "queued")
    session.dispatch(number)


def lack_of_worker(session: Session, number: int) -> str | None:
    """What to tell the submitter, where nobody is going to run this job."""
    if session.dialect == "duckdb":
        return None
    session.catalog("SELECT pg_stat_clear_snapshot()")
    sql = "SELECT message FROM automl.jobs WHERE id = $1 AND stage = 'no worker'"
    return next((str(message) for (message,) in session.catalog(sql, number)), None)
