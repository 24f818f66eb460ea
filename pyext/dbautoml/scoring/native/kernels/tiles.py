"""The loop that runs a program."""

from dbautoml.scoring.native.primitives import Int64s, invoke

TILE = 256
# A feature's values for one tile. The slack keeps features off each other's cache sets.
SLOT = TILE + 8

# A step's words. It runs only on tiles within its range of sizes.
KERNEL, LENGTH, FEWEST_ROWS, MOST_ROWS, ARGUMENTS = range(5)


def run(start: int, rows: int, steps: Int64s) -> None:
    """Runs the steps on each tile in turn. Zero ends their list."""
    for first in range(start, start + rows, TILE):
        step = steps
        size = min(TILE, start + rows - first)
        while step[KERNEL]:
            if step[FEWEST_ROWS] <= size <= step[MOST_ROWS]:
                invoke(step[KERNEL], first, size, step + ARGUMENTS)
            step = step + step[LENGTH]
