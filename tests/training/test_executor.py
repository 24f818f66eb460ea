import os
import signal
import time
from pathlib import Path

import pytest

from dbautoml.training.executor import ForkExecutor
from dbautoml.training.pool import Pool

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def pool():
    return Pool(ForkExecutor(memory_per_call=200 * 2**20, lifetime=60), workers=2)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
        (lambda: os._exit(3), "status 3"),
        (lambda: time.sleep(60), "ran out of time"),
    ],
)
def test_a_call_that_goes_wrong_costs_only_itself(pool, call, error):
    bad, good = pool.start(call, 1), pool.start(lambda: [1, 2], 30)
    pool.wait_for([bad, good])
    assert (bad.result, good.result) == (None, [1, 2])
    assert error in bad.error


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="the cap needs Linux")
def test_a_call_cannot_pass_its_memory_cap(pool):
    run = pool.start(lambda: len(bytearray(400 * 2**20)), 30)
    pool.wait_for([run])
    assert "MemoryError" in run.error
