"""A short fault run: one of each kind. It checks its own promises; see benchmarks/faults."""

import subprocess
import sys
from pathlib import Path

import pytest

FAULTS = Path(__file__).parents[2] / "benchmarks" / "faults"


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
def test_no_fault_loses_a_model_or_leaves_anything_behind(postgres):
    command = [sys.executable, FAULTS, "--faults", "13", "--home", postgres.home]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout.endswith("13 faults, 0 broke a promise\n"), done.stdout + done.stderr
