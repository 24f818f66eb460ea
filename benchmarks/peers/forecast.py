"""statsforecast on one data set, in one process: `forecast.py TRAIN HORIZON SEASON OUTPUT`.

It saves each method's forecasts as (series, horizon), in the order of the series' names, and the
processor seconds that it took.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from statsforecast import models

warnings.simplefilter("ignore")
train, horizon, season, output = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
rows = pd.read_parquet(train).sort_values(["series_id", "ts"])
series = [group.to_numpy(float) for _, group in rows.groupby("series_id")["y"]]
methods = {
    "naive": models.Naive(),
    "seasonal naive": models.SeasonalNaive(season),
    "AutoETS": models.AutoETS(season),
    "AutoTheta": models.AutoTheta(season),
    "AutoCES": models.AutoCES(season),
}


def forecast(method, values):
    try:
        return method.forecast(values, horizon)["mean"]
    except Exception:  # It raises that very class where no model fits.
        return methods["seasonal naive"].forecast(values, horizon)["mean"]


results = {}
for name, method in methods.items():
    started = time.process_time()
    results[name] = np.array([forecast(method, values) for values in series])
    results[f"{name} seconds"] = time.process_time() - started
three = ("AutoETS", "AutoTheta", "AutoCES")
results["their median"] = np.median([results[name] for name in three], axis=0)
results["their median seconds"] = sum(results[f"{name} seconds"] for name in three)
np.savez(output, **results)
