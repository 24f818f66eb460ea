"""Queues a call for the background, and cancels, resumes or waits for it."""

import json
import time
from collections.abc import Mapping

from dbautoml.catalog import jobs
from dbautoml.catalog.jobs import FINISHED, Job, State
from dbautoml.errors import FitFailed, InvalidArgument, SetupError
from dbautoml.messages import Notice
from dbautoml.records import Progress
from dbautoml.session import Session, Source

_SECONDS_BETWEEN_LOOKS = 0.1


def lasting(source: Source) -> str:
    """The name by which a job finds this source."""
    if source.lasting_sql is None:
        raise InvalidArgument(
            f'"{source.name}" is temporary, so a background job cannot see it',
            "Copy its rows into a table.",
        )
    return source.lasting_sql


def submit(session: Session, function: str, name: str, arguments: Mapping[str, object]) -> int:
    """Queues a call of a declared function, on the model `name`. Check the arguments first."""
    session.check_writable()
    number = jobs.add(session, function, name, json.dumps(arguments))
    _warn_if_unattended(session, number)
    return number


def _warn_if_unattended(session: Session, number: int) -> bool:
    if problem := jobs.lack_of_worker(session, number):
        session.report(Notice(f"Job {number} is waiting. {problem}", warning=True))
    return bool(problem)


def cancel(session: Session, number: int) -> State:
    session.check_writable()
    with session.atomic():
        state = jobs.find(session, number, lock=True).state
        if state not in FINISHED:
            is_idle = state == "queued" or jobs.lack_of_worker(session, number)
            state = "cancelled" if is_idle else "cancelling"
            jobs.set_state(session, number, state)
    return state


def resume(session: Session, number: int) -> State:
    session.check_writable()
    with session.atomic():
        state = jobs.find(session, number, lock=True).state
        if state not in ("failed", "cancelled"):
            return state
        jobs.requeue(session, number)
    _warn_if_unattended(session, number)
    return "queued"


def wait(session: Session, number: int) -> str | None:
    job = jobs.find(session, number)
    if job.state not in FINISHED and not session.can_wait():
        raise SetupError(
            f"This transaction cannot see job {number} run",
            "Commit, and call automl_wait by itself, in autocommit mode.",
        )
    shown, warned = None, False
    while job.state not in FINISHED:
        warned = warned or _warn_if_unattended(session, number)
        if job.state == "running" and job.message and (job.stage, job.message) != shown:
            shown = job.stage, job.message
            session.report(Progress(job.stage or "", job.message, job.progress))
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        session.poll()
        job = jobs.find(session, number)
    return _outcome(session, job)


def _outcome(session: Session, job: Job) -> str | None:
    if job.state == "failed":
        raise FitFailed(f"Job {job.id} failed: {job.error}")
    for line in (job.message or "").splitlines():
        text = line.removeprefix("Warning: ")
        session.report(Notice(text, warning=text != line))
    if job.state == "cancelled":
        text = f"Job {job.id} was cancelled. automl_resume({job.id}) continues it."
        session.report(Notice(text, warning=True))
    return job.result
