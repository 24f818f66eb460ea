"""Strikes fits with seeded faults, and checks after each that nothing was lost or left behind.

    python benchmarks/faults [--faults 208] [--seed 0] [--kinds trial,server]

It needs Linux. It harms only processes that it started, and a small tmpfs of its own; without the
right to mount one, it leaves out the full disks. A seed fixes the faults and their moments, though
not the scheduler's whims.
"""

import argparse
import itertools
import random
import signal
import sys
import time
import traceback
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

from kinds import KINDS, NEED_SMALL_DISK, Missed
from rig import Rig

ATTEMPTS = 20


def strike(rig, kind, seed):
    """Tries until the fault lands, since a fit may end before its moment comes."""
    for attempt in range(ATTEMPTS):
        try:
            return KINDS[kind](rig, random.Random(f"{seed}/{attempt}"))
        except Missed:
            continue
    raise AssertionError("The fault never landed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=208)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", default=",".join(KINDS))
    parser.add_argument("--home", type=Path, help="an environment that the server may share")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that its servers end too
    outcomes, broken = defaultdict(Counter), 0
    with ExitStack() as stack:
        rig = Rig(stack, arguments.home)
        kinds = arguments.kinds.split(",")
        if not rig.has_small_disk:
            kinds = [kind for kind in kinds if kind not in NEED_SMALL_DISK]
            print("No tmpfs could be mounted, so no disk is filled.")
        for number, kind in zip(range(arguments.faults), itertools.cycle(kinds)):
            started = time.monotonic()
            try:
                moment, outcome = strike(rig, kind, f"{arguments.seed}/{number}")
                rig.check()
            except Exception:
                traceback.print_exc()
                print(rig.server.log.read_text()[-1500:], file=sys.stderr)
                moment, outcome, broken = "", "BROKEN", broken + 1
                rig.recover()
            outcomes[kind][outcome.partition(":")[0]] += 1
            seconds = time.monotonic() - started
            print(f"{number:4} {kind:15} {moment:9} {seconds:5.1f} s  {outcome[:110]}", flush=True)
    for kind, counts in outcomes.items():
        print(f"{kind:15}", ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    print(f"{sum(counts.total() for counts in outcomes.values())} faults, {broken} broke a promise")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
