"""Sharing a batch's parts among threads."""

import threading
from concurrent.futures import Future

import pytest

from dbautoml.scoring import teamwork


def test_each_part_is_done_once_by_as_many_threads_as_allowed():
    all_here, done, workers = threading.Barrier(3, timeout=60), [], set()

    def work(parts):
        workers.add(threading.get_ident())
        all_here.wait()
        done.extend(parts)

    teamwork.share(work, range(100), threads=3)
    assert sorted(done) == list(range(100))
    assert len(workers) == 3


def test_a_helpers_error_reaches_the_caller():
    caller, both_here = threading.get_ident(), threading.Barrier(2, timeout=60)

    def work(parts):
        both_here.wait()
        if threading.get_ident() != caller:
            raise MemoryError

    with pytest.raises(MemoryError):
        teamwork.share(work, range(2), threads=2)


def test_the_caller_does_it_all_if_no_helper_begins(monkeypatch):
    monkeypatch.setattr(teamwork._HELPERS, "submit", lambda call: Future())
    done = []
    teamwork.share(done.extend, range(5), threads=4)
    assert done == list(range(5))
