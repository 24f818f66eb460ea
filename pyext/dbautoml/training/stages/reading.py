"""Stage 1: makes the dataset that the other stages share, and takes up any earlier attempt."""

from dbautoml.records import Finding
from dbautoml.training.checkpoints import Checkpoints
from dbautoml.training.data.readers import FittedReader
from dbautoml.training.data.reading import Reading, make_dataset
from dbautoml.training.findings import table_findings
from dbautoml.training.lab import Lab
from dbautoml.training.request import FitRequest, Link
from dbautoml.training.texts.saving import restored, with_readers


def open_lab(request: FitRequest, reading: Reading, link: Link) -> Lab:
    target = reading.target
    checkpoints = Checkpoints(link.journal, reading)
    lab = Lab(make_dataset(checkpoints.with_saved_folds(reading)), request, link, checkpoints)
    with lab.stage("read") as stage:
        lab.findings += table_findings(request, reading)
        if readers := checkpoints.saved(FittedReader):
            lab.dataset = with_readers(lab.dataset, list(map(restored, readers)))
        lab.resume()
        if checkpoints.are_stale:
            message = "The rows or the release had changed, so the resumed fit began again."
            lab.findings.append(Finding("restarted", "warning", None, message))
        classes = f"{len(target.classes)} classes, " if target.width > 1 else ""
        stage.decision = (
            f"{len(target):,} rows, {len(reading.columns)} usable columns; {target.task}, "
            f"{classes}judged by {target.metric.name}"
        )
    return lab
