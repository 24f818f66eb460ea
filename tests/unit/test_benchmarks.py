"""The benchmark of interfaces keeps up with them."""

import importlib
from pathlib import Path


def test_every_function_command_and_entry_point_is_timed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    interfaces = importlib.import_module("interfaces")
    assert interfaces.untimed() == set()
    monkeypatch.setattr(interfaces, "CASES", interfaces.CASES[1:])
    assert interfaces.untimed() == {"automl_plan"}
