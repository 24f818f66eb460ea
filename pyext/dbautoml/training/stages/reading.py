"""Stage 1: makes the dataset that the other stages share."""

from dbautoml.training.data.reading import Reading, make_dataset
from dbautoml.training.findings import table_findings
from dbautoml.training.lab import Lab
from dbautoml.training.request import FitRequest, Link


def open_lab(request: FitRequest, reading: Reading, link: Link) -> Lab:
    target = reading.target
    lab = Lab.open(make_dataset(reading), request, link)
    with lab.stage("read") as stage:
        lab.findings += table_findings(request, reading)
        classes = f"{len(target.classes)} classes, " if target.task == "multiclass" else ""
        stage.decision = (
            f"{len(target):,} rows, {len(reading.columns)} usable columns; {target.task}, "
            f"{classes}judged by {target.metric.name}"
        )
    return lab
