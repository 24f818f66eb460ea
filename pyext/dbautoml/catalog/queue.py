"""Jobs as a worker sees them. A job has one live attempt, and what any other writes is ignored."""

from datetime import UTC, datetime, timedelta

from dbautoml.catalog import jobs, settings
from dbautoml.catalog.jobs import Job, State
from dbautoml.records import Progress
from dbautoml.session import Catalog

# A job that is cut short so often may be the cause.
MOST_LOSSES = 5

_UNLESS_LOCKED = {"duckdb": "", "postgres": " FOR UPDATE OF stored_jobs SKIP LOCKED"}
_STARTED = "state IN ('running', 'cancelling')"
# On DuckDB a job belongs to the connection that queued it.
_FOR_WORKER = {
    "duckdb": "worker = $1",
    "postgres": "automl.can_become((SELECT role FROM automl.workers WHERE worker = $1), submitter)",
}
_IN_TURN = f"""
    SELECT id FROM automl.stored_jobs LEFT JOIN (
        SELECT submitter, count(*) FILTER (WHERE {_STARTED}) AS busy, max(started_at) AS served
        FROM automl.stored_jobs GROUP BY submitter
    ) AS roles USING (submitter)
    WHERE finished_at IS NULL AND state = 'queued' AND {{}}
    ORDER BY busy, served NULLS FIRST, id LIMIT 1
"""


def claim(catalog: Catalog, worker: str) -> Job | None:
    """Starts an attempt at a job that this worker can run.

    Roles take turns: it is the oldest job of the role with the fewest running, and among those of
    the role that was served longest ago.
    """
    sql = _IN_TURN.format(_FOR_WORKER[catalog.dialect]) + _UNLESS_LOCKED[catalog.dialect]
    with catalog.atomic():
        for (number,) in catalog.catalog(sql, worker):
            catalog.catalog(
                "UPDATE automl.stored_jobs SET state = 'running', stage = 'start', message = NULL, "
                "worker = $2, attempts = attempts + 1, started_at = coalesce(started_at, $3) "
                "WHERE id = $1",
                *(number, worker, datetime.now(UTC)),
            )
            return jobs.read(catalog, number)
    return None


def state_of(catalog: Catalog, job: Job, *, lock: bool = False) -> State | None:
    """None once this attempt is no longer the live one."""
    sql = f"SELECT state FROM automl.stored_jobs WHERE id = $1 AND attempts = $2 AND {_STARTED}"
    rows = catalog.catalog(sql + jobs.LOCKING[catalog.dialect] * lock, job.id, job.attempts)
    return rows[0][0] if rows else None


def note_progress(catalog: Catalog, job: Job, progress: Progress, spent_seconds: float) -> None:
    """Never waits for a submitter who has cancelled the job and not yet committed."""
    catalog.catalog(
        "UPDATE automl.stored_jobs SET stage = $3, message = $4, progress = $5, spent_seconds = $6 "
        f"WHERE id IN (SELECT id FROM automl.stored_jobs WHERE id = $1 AND attempts = $2 AND "
        f"{_STARTED}{_UNLESS_LOCKED[catalog.dialect]})",
        *(job.id, job.attempts, progress.stage, _storable(progress.message)),
        *(float(progress.fraction), spent_seconds),
    )


def checkpoints(catalog: Catalog, job: Job) -> list[bytes]:
    sql = "SELECT content FROM automl.stored_checkpoints WHERE job = $1 ORDER BY position"
    return [content for (content,) in catalog.catalog(sql, job.id)]


def add_checkpoint(catalog: Catalog, job: Job, content: bytes) -> None:
    catalog.catalog(
        "INSERT INTO automl.stored_checkpoints "
        "SELECT id, (SELECT count(*) FROM automl.stored_checkpoints WHERE job = $1), $3 "
        f"FROM automl.stored_jobs WHERE id = $1 AND attempts = $2 AND {_STARTED} "
        "ON CONFLICT DO NOTHING",
        *(job.id, job.attempts, content),
    )


def clear_checkpoints(catalog: Catalog, job: Job) -> None:
    if state_of(catalog, job):
        catalog.catalog("DELETE FROM automl.stored_checkpoints WHERE job = $1", job.id)


def end(
    catalog: Catalog,
    number: int,
    state: State,
    *,
    result: str | None = None,
    message: str | None = None,
    error: str | None = None,
) -> None:
    """Ends the live attempt, which may put the job back in the queue. Lock the job first."""
    jobs.set_state(catalog, number, state)
    catalog.catalog(
        "UPDATE automl.stored_jobs SET result = coalesce($2, result), message = $3, error = $4 "
        "WHERE id = $1",
        *(number, _storable(result), _storable(message), _storable(error)),
    )
    if state == "done":
        done = "stage = NULL, progress = 1, settings = '{}'"
        catalog.catalog(f"UPDATE automl.stored_jobs SET {done} WHERE id = $1", number)
        catalog.catalog("DELETE FROM automl.stored_checkpoints WHERE job = $1", number)


def lose(catalog: Catalog, number: int, cause: str) -> State:
    """Ends an attempt that was cut short through no fault of the job's. Lock the job first."""
    ((state, losses),) = catalog.catalog(
        f"SELECT state, least(losses, {MOST_LOSSES}) + 1 FROM automl.stored_jobs WHERE id = $1",
        number,
    )
    catalog.catalog("UPDATE automl.stored_jobs SET losses = $2 WHERE id = $1", number, losses)
    if state == "cancelling":
        end(catalog, number, "cancelled")
        return "cancelled"
    if losses < MOST_LOSSES:
        end(catalog, number, "queued", message=f"It was cut short: {cause}.")
        return "queued"
    error = f"It was cut short {losses} times: {cause}. automl_resume({number}) tries again."
    end(catalog, number, "failed", error=error)
    return "failed"


def recover_lost(catalog: Catalog) -> None:
    """On Postgres, gives back to the queue the jobs of workers that have gone."""
    with catalog.atomic():
        for (number,) in catalog.catalog(
            f"SELECT id FROM automl.stored_jobs j WHERE finished_at IS NULL AND {_STARTED} "
            "AND NOT EXISTS (SELECT FROM automl.workers w WHERE w.worker = j.worker) "
            "FOR UPDATE SKIP LOCKED"
        ):
            lose(catalog, number, "its worker was lost")
            catalog.catalog("NOTIFY automl_jobs")


def forget_old(catalog: Catalog) -> None:
    """The newest job stays, since on DuckDB the next takes its number from it."""
    before = datetime.now(UTC) - timedelta(seconds=settings.read(catalog).keep_jobs)
    with catalog.atomic():
        catalog.catalog(
            "DELETE FROM automl.stored_jobs WHERE id IN (SELECT id FROM automl.stored_jobs "
            "WHERE finished_at < $1 AND id < (SELECT max(id) FROM automl.stored_jobs)"
            f"{_UNLESS_LOCKED[catalog.dialect]})",
            before,
        )
        catalog.catalog(
            "DELETE FROM automl.stored_checkpoints "
            "WHERE job NOT IN (SELECT id FROM automl.stored_jobs)"
        )


def _storable(text: str | None) -> str | None:
    # Postgres's text cannot hold a NUL, and a message may quote any value.
    return text and text.replace("\0", "\ufffd")
