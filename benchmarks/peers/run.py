"""Fit one peer on one data set and save its test predictions. Runs in the peers' environment."""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

THREADS = len(os.sched_getaffinity(0))


def autogluon(train, target, task, seconds, folder, preset):
    from autogluon.tabular import TabularPredictor

    metric = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}[task]
    predictor = TabularPredictor(target, task, metric, path=str(folder / "model"), verbosity=0)
    predictor.fit(train, time_limit=seconds, presets=preset, num_cpus=THREADS)
    return predictor.predict if task == "regression" else predictor.predict_proba


def flaml(train, target, task, seconds, folder):
    from flaml import AutoML

    automl = AutoML()
    automl.fit(
        train.drop(columns=target),
        train[target],
        task="regression" if task == "regression" else "classification",
        metric={"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}[task],
        time_budget=seconds,
        n_jobs=THREADS,
        verbose=0,
    )
    if task == "regression":
        return automl.predict
    return lambda rows: pd.DataFrame(automl.predict_proba(rows), columns=automl.classes_)


def h2o_automl(train, target, task, seconds, folder):
    import h2o
    from h2o.automl import H2OAutoML

    h2o.init(ip="127.0.0.1", bind_to_localhost=True, nthreads=THREADS, max_mem_size="8G")
    # A prefix keeps H2O from reading labels such as "007" as numbers.
    labelled = train if task == "regression" else train.assign(**{target: "c" + train[target]})
    frame = h2o.H2OFrame(labelled)
    metric = {"binary": "AUC", "multiclass": "logloss", "regression": "RMSE"}[task]
    automl = H2OAutoML(max_runtime_secs=int(seconds), sort_metric=metric, seed=0)
    automl.train(y=target, training_frame=frame)
    types = {name: kind for name, kind in frame.types.items() if name != target}

    def predict(rows):
        scored = automl.predict(h2o.H2OFrame(rows, column_types=types)).as_data_frame()
        if task == "regression":
            return scored["predict"]
        return scored.drop(columns="predict").rename(columns=lambda name: name[1:])

    return predict


def lightgbm(train, target, task, seconds, folder):
    from lightgbm import LGBMClassifier, LGBMRegressor

    features = train.drop(columns=target)
    levels = {
        name: pd.CategoricalDtype(column.dropna().unique())
        for name, column in features.select_dtypes(["object", "string"]).items()
    }
    dates = dict.fromkeys(features.select_dtypes(["datetime", "datetimetz"]), "int64")

    def prepare(rows):
        return rows.astype(levels | dates).set_axis(range(rows.shape[1]), axis=1)

    kind = LGBMRegressor if task == "regression" else LGBMClassifier
    model = kind(n_jobs=THREADS, verbose=-1).fit(prepare(features), train[target])
    if task == "regression":
        return lambda rows: model.predict(prepare(rows))
    return lambda rows: pd.DataFrame(model.predict_proba(prepare(rows)), columns=model.classes_)


PEERS = {
    "autogluon-default": lambda *job: autogluon(*job, preset="medium_quality"),
    "autogluon-best": lambda *job: autogluon(*job, preset="best_quality"),
    "flaml": flaml,
    "h2o": h2o_automl,
    "lightgbm": lightgbm,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("data", type=Path, help="a folder with train.parquet and test.parquet")
    parser.add_argument("target")
    parser.add_argument("task")
    parser.add_argument("seconds", type=float)
    parser.add_argument("output", type=Path)
    job = parser.parse_args()

    train = pd.read_parquet(job.data / "train.parquet")
    test = pd.read_parquet(job.data / "test.parquet").drop(columns=job.target)
    if job.task != "regression":
        train[job.target] = train[job.target].astype(str)
    job.output.mkdir(parents=True, exist_ok=True)
    started = time.perf_counter()
    predict = PEERS[job.peer](train, job.target, job.task, job.seconds, job.output)
    fit_seconds = time.perf_counter() - started
    predictions = predict(test)
    if job.task == "regression":
        predictions = pd.DataFrame({"prediction": np.asarray(predictions, dtype=float)})
    predictions.to_parquet(job.output / "predictions.parquet", index=False)
    (job.output / "run.json").write_text(json.dumps({"fit_seconds": fit_seconds}))


if __name__ == "__main__":
    main()
