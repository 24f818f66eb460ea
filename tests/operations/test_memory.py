"""A connection that outlives many refits does not keep their versions loaded."""

import time

from dbautoml.scoring.cache import ScorerCache


def test_loading_a_version_drops_those_that_have_long_been_unused(duck, monkeypatch):
    blob, cache, now = duck.value("SELECT automl_export('spend')"), ScorerCache(), 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    cache.put("replaced", blob)
    cache.put("in use", blob)
    now = 3_600
    cache.find("in use")
    cache.put("new", blob)
    assert [key in cache for key in ("replaced", "in use", "new")] == [False, True, True]
