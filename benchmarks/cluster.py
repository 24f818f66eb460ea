"""What Dask costs beside local trials on the same cores, and a projection to more workers.

Both sides run the same trials: the search is skipped and the budget is ample. The projection takes
the trials of a default fit and deals them to more workers, stage by stage. It is not a measurement.
"""

import argparse
import heapq
import json
import statistics
import time
from itertools import groupby

from distributed import LocalCluster
from tables import read_tables

import dbautoml

SAME_TRIALS = {"skip": ["tune", "stacking", "features"], "folds": 3}
WORKERS = 2


def fit(con, table, budget, options):
    """The seconds that it took, and each trial's stage, start and seconds."""
    arguments = [str(table.folder / "train.parquet"), table.target, budget, json.dumps(options)]
    started = time.perf_counter()
    (model,) = con.execute("SELECT automl_fit($1, $2, $3, 'timed', $4)", arguments).fetchone()
    seconds = time.perf_counter() - started
    trials = "SELECT stage, started, seconds FROM automl.trials WHERE version = $1 ORDER BY started"
    return seconds, con.execute(trials, [int(model.partition("@")[2])]).fetchall()


def seconds_with_no_trial(total, trials):
    covered = end = 0.0
    for _, started, seconds in trials:
        covered += max(0.0, started + seconds - max(started, end))
        end = max(end, started + seconds)
    return total - covered


def projected_seconds(total, trials, workers, overhead):
    """Each stage waits for the one before. A stage's trials are taken to be independent."""
    seconds = seconds_with_no_trial(total, trials)
    for _, stage in groupby(trials, lambda trial: trial[0]):
        free_at = [0.0] * workers
        for _, _, length in stage:
            heapq.heapreplace(free_at, free_at[0] + length + overhead)
        seconds += max(free_at)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="has manifest.json and tabular/<name>/*.parquet")
    parser.add_argument("name", help="of a data set")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--budget", default="60 s", help="of the fit that is projected")
    asked = parser.parse_args()
    (table,) = read_tables([asked.folder], [asked.name])

    cluster = LocalCluster(
        n_workers=WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, dbautoml.connect(":memory:") as con:
        sides = {"local": {"threads": WORKERS}, "Dask": {"scheduler": cluster.scheduler_address}}
        # Workers live longer than one fit, so their loading of libraries is not counted.
        fit(con, table, "60 s", SAME_TRIALS | sides["Dask"] | {"algorithms": ["linear"]})
        runs = {side: [] for side in sides}
        for _ in range(asked.repeats):
            for side, options in sides.items():
                runs[side].append(fit(con, table, "60 s", SAME_TRIALS | options))
        total, trials = fit(con, table, asked.budget, sides["local"])

    local, remote = (statistics.median(seconds for seconds, _ in runs[side]) for side in sides)
    for side, seconds in zip(sides, (local, remote), strict=True):
        print(f"{side}: {seconds:.1f} s for {len(runs[side][0][1])} trials")
    overhead = max(remote - local, 0) * WORKERS / len(runs["Dask"][0][1])
    print(f"Dask takes {remote / local:.2f} times as long: {overhead:.2f} s more for each trial")
    print(f"A default fit ran {len(trials)} trials in {total:.1f} s. Projected:")
    for workers in (WORKERS, 16, 64):
        print(f"{workers} workers: {projected_seconds(total, trials, workers, overhead):.1f} s")


if __name__ == "__main__":
    main()
