"""Stage 1: makes the dataset that the other stages share."""

from collections.abc import Callable

from dbautoml.records import Progress
from dbautoml.training.data.reading import Reading, make_dataset
from dbautoml.training.findings import table_findings
from dbautoml.training.lab import Lab
from dbautoml.training.request import FitRequest


def open_lab(request: FitRequest, reading: Reading, report: Callable[[Progress], None]) -> Lab:
    target = reading.target
    lab = Lab.open(make_dataset(reading), request, report)
    with lab.stage("read") as stage:
        lab.findings += table_findings(request, reading)
        classes = f"{len(target.classes)} classes, " if target.task == "multiclass" else ""
        stage.decision = (
            f"{len(target):,} rows, {len(reading.columns)} usable columns; {target.task}, "
            f"{classes}judged by {target.metric.name}"
        )
    return lab
