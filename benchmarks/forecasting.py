"""Forecasts through SQL on DuckDB: accuracy beside statsforecast, the paper's protocol, and scale.

DATA holds manifest.json, and forecast/NAME/{train,test}.parquet with `series_id`, `ts` and `y`.
Each run is cached, so that changing dbautoml does not mean running the peer again.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from accuracy import ISOLATED
from tables import CACHE
from timing import print_header, print_row

import dbautoml

PEERS = ("naive", "seasonal naive", "AutoETS", "AutoTheta", "AutoCES", "their median")
RESULTS = CACHE / "forecasting"
FIT = "SELECT automl_fit_forecast('train', 'y', 'ts', ?, ?, 'model', ?)"
KEYED = {"series": "series_id"}
MANY_SERIES = """
    CREATE TABLE everything AS
    SELECT s AS series_id, DATE '2021-01-01' + to_months(t) AS ts, t, round(
        (20 + hash(s) % 500) * (1 + (hash(s, 1) % 100 / 100 - 0.3) * t / 100)
        * (1 + hash(s, 2) % 40 / 100 * sin((t + hash(s, 3) % 3) * pi() / 6))
        * (0.8 + 0.4 * (hash(s * 7919 + t * 104729) % 1000) / 1000)
    ) AS y
    FROM range(?) AS series (s), range(42) AS periods (t)
"""


def read_sets(data, names):
    listed = json.loads((data / "manifest.json").read_text())
    return [s for s in listed if s["task"] == "forecast" and (not names or s["name"] in names)]


def read_series(path):
    with dbautoml.connect() as database:
        query = (
            "SELECT list(y ORDER BY ts) FROM read_parquet(?) GROUP BY series_id ORDER BY series_id"
        )
        return [np.array(y) for (y,) in database.execute(query, [str(path)]).fetchall()]


def cached(name, run, again=False):
    path = RESULTS / f"{name}.npz"
    if again or not path.exists():
        RESULTS.mkdir(parents=True, exist_ok=True)
        run(path)
    return np.load(path)


def run_peers(folder, spec):
    script = Path(__file__).parent / "peers" / "forecast.py"
    arguments = [folder / "train.parquet", str(spec["horizon"]), str(spec["season_length"])]
    command = [*ISOLATED, sys.executable, script, *arguments]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return cached(
        f"{spec['name']}-statsforecast",
        lambda path: subprocess.run([*command, path], check=True, env=one_thread),
    )


def timed(database, sql, parameters=None):
    started = time.perf_counter()
    result = database.execute(sql, parameters).fetchall()
    return time.perf_counter() - started, result


def run_ours(folder, spec, budget, again):
    def run(path):
        with dbautoml.connect() as database:
            train = str(folder / "train.parquet")
            database.execute("CREATE TABLE train AS FROM read_parquet(?)", [train])
            seconds, _ = timed(database, FIT, [spec["horizon"], f"{budget} s", json.dumps(KEYED)])
            query = "SELECT forecast, low, high FROM automl_forecast('model') ORDER BY series, ts"
            columns = database.execute(query).fetchnumpy()
            for row in database.execute(
                "SELECT stage, seconds, decision FROM automl.stages"
            ).fetchall():
                print("{:>9} {:5.1f} s  {}".format(*row), file=sys.stderr)
        shaped = {name: values.reshape(-1, spec["horizon"]) for name, values in columns.items()}
        np.savez(path, seconds=seconds, **shaped)

    return cached(f"{spec['name']}-dbautoml@{budget}", run, again)


def accuracy(arguments):
    print_header("Data set", *PEERS, "dbautoml", "Ratio", "Seconds", "Coverage")
    ratios = []
    for spec in read_sets(arguments.data, arguments.sets):
        folder, season = arguments.data / "forecast" / spec["name"], spec["season_length"]
        train, actual = (read_series(folder / f"{part}.parquet") for part in ("train", "test"))
        scales = np.array([np.abs(y[season:] - y[:-season]).mean() for y in train])

        def mase(forecasts, actual=actual, scales=scales):
            return float((np.abs(forecasts - actual).mean(axis=1) / scales).mean())

        ours = peers = None
        if arguments.only != "peers":
            ours = run_ours(folder, spec, arguments.budget, arguments.again)
            coverage = np.mean((ours["low"] <= actual) & (actual <= ours["high"]))
            print(f"MASE {mase(ours['forecast']):.4f}, coverage {coverage:.1%}", file=sys.stderr)
        if arguments.only != "ours":
            peers = run_peers(folder, spec)
        if ours and peers:
            ratios.append(mase(ours["forecast"]) / min(mase(peers[name]) for name in PEERS))
            theirs = (f"{mase(peers[n]):.3f} ({peers[f'{n} seconds']:.0f} s)" for n in PEERS)
            figures = (
                f"{mase(ours['forecast']):.3f}",
                f"{ratios[-1]:.3f}",
                f"{ours['seconds']:.0f}",
            )
            print_row(spec["name"], *theirs, *figures, f"{coverage:.1%}")
    if ratios:
        print(f"\nGeometric mean of the ratios: {np.exp(np.log(ratios).mean()):.3f}")


def protocol(arguments):
    """The first exchange rate, cut at each third. Each of a cut's last 16 points is forecast."""
    from statsforecast import models

    folder = arguments.data / "forecast" / "exchange_rate"
    whole = np.r_[*(read_series(folder / f"{part}.parquet")[0] for part in ("train", "test"))]
    rivals = {
        "Simple smoothing": models.AutoETS(model="ANN"),
        "Damped trend": models.AutoETS(model="AAN", damped=True),
    }
    errors = {name: [] for name in ("naive", "dbautoml", *rivals)}
    with dbautoml.connect() as database:
        database.execute("CREATE TABLE rates AS SELECT unnest(?) AS y", [whole.tolist()])

        def show(count):
            days = "SELECT DATE '1990-01-01' + rowid::int AS ts, y FROM rates"
            database.execute(f"CREATE OR REPLACE TABLE train AS {days} WHERE rowid < {count}")

        for end, horizon in ((len(whole) * k // 3, h) for k in (1, 2, 3) for h in (1, 2)):
            first = end - 16 - horizon + 1
            show(first)
            database.execute(FIT, [horizon, f"{arguments.budget} s", "{}"])
            fitted = {name: model.fit(whole[:first]) for name, model in rivals.items()}
            for known in range(first, first + 16):
                show(known)
                query = "SELECT arg_max(forecast, ts) FROM automl_forecast('model', 'train')"
                made = {
                    "naive": whole[known - 1],
                    "dbautoml": database.execute(query).fetchone()[0],
                }
                made |= {
                    n: m.forward(whole[:known], horizon)["mean"][-1] for n, m in fitted.items()
                }
                for name, forecast in made.items():
                    errors[name].append(abs(forecast - whole[known + horizon - 1]))
        (naive,) = database.execute(
            "SELECT count(*) FROM automl.findings WHERE kind = 'naive'"
        ).fetchone()
    print_header("Method", "Wins", "Losses", "Ties", "Mean error over naive's")
    for name, own in list(errors.items())[1:]:
        gains = np.round(np.subtract(errors["naive"], own), 12)
        counts = (str(np.count_nonzero(each)) for each in (gains > 0, gains < 0, gains == 0))
        print_row(name, *counts, f"{np.mean(own) / np.mean(errors['naive']):.3f}")
    print(f"\n{naive} of the 6 fits served the naive forecast, and said so.")


def scale(arguments):
    """Generated monthly series of 36 periods, forecast for 6."""
    with dbautoml.connect(listener=lambda message: print(message, file=sys.stderr)) as database:
        database.execute(MANY_SERIES, [arguments.series])
        database.execute(
            "CREATE TABLE train AS SELECT series_id, ts, y FROM everything WHERE t < 36"
        )
        print_header("Call", "Seconds")
        options = json.dumps(KEYED | {"threads": arguments.threads})
        seconds, _ = timed(database, FIT, [6, f"{arguments.budget} s", options])
        print_row("automl_fit_forecast", f"{seconds:.1f}")
        for source in ("'model'", "'model', 'train'"):
            sql = f"CREATE OR REPLACE TABLE made AS FROM automl_forecast({source})"
            print_row(f"automl_forecast({source})", f"{timed(database, sql)[0]:.2f}")
        error, seasonal, coverage = database.execute("""
            SELECT avg(abs(forecast - e.y)), avg(abs(before.y - e.y)),
                   avg((e.y BETWEEN low AND high)::int)
            FROM made m JOIN everything e ON m.series::bigint = e.series_id AND m.ts = e.ts
            JOIN everything before ON (before.series_id, before.t + 12) = (e.series_id, e.t)
        """).fetchone()
        print(f"\nError over seasonal naive's: {error / seasonal:.3f}. Coverage: {coverage:.1%}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run, budget in ((accuracy, 60), (protocol, 60), (scale, 300)):
        command = commands.add_parser(run.__name__, help=run.__doc__)
        command.set_defaults(run=run)
        command.add_argument("--budget", type=int, default=budget, help="seconds")
        if run is scale:
            command.add_argument("--series", type=int, default=100_000)
            command.add_argument("--threads", type=int)
            continue
        command.add_argument("data", type=Path)
        if run is accuracy:
            command.add_argument("sets", nargs="*")
            command.add_argument("--only", choices=["ours", "peers"])
            command.add_argument("--again", action="store_true", help="repeat our runs")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
