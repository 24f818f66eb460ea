"""What a resumed forecast job keeps of its checkpoints and its budget."""

import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from dbautoml.workflows.resuming import rejoin_whole


@dataclass
class Job:
    spent_seconds: float
    saved: list = field(default_factory=list)

    def checkpoints(self):
        return list(self.saved)

    def save_checkpoint(self, content):
        self.saved.append(content)

    def start_afresh(self):
        self.spent_seconds, self.saved = 0, []


@dataclass(frozen=True)
class Request:
    started: float
    deadline: float


@pytest.mark.parametrize(
    ("spent", "rows", "left"), [(3000, "same", 7000), (9900, "same", 2000), (3000, "other", 10_000)]
)
def test_it_has_what_is_left_unless_the_rows_have_changed(spent, rows, left):
    now, job, said = time.monotonic(), Job(spent, [b"same", b"a backtest"]), []
    session = SimpleNamespace(report=said.append)
    request, journal = rejoin_whole(session, job, Request(now, now + 10_000), rows)
    assert request.deadline - now == pytest.approx(left, abs=100)
    assert request.deadline - request.started == pytest.approx(10_000)
    assert journal.saved == [b"a backtest"] * (rows == "same")
    assert job.saved[0] == rows.encode() and bool(said) == (rows != "same")
