"""What a fit would settle on, as options that can be edited and passed back."""

from dataclasses import asdict
from typing import Any

from dbautoml.training.data.reading import read_table
from dbautoml.training.portfolio import allowed_algorithms
from dbautoml.training.request import FitRequest


def plan(request: FitRequest) -> dict[str, Any]:
    reading, options = read_table(request), request.options
    target, set_aside = reading.target, (options.weight, options.group, options.time)
    unused = [each.name for each in reading.verdicts if each.column is None]
    settled = {
        "task": target.task,
        "metric": target.metric.name,
        "positive": target.classes[1] if target.task == "binary" else None,
        "types": {column.name: column.kind for column in reading.columns},
        "exclude": [name for name in unused if name not in set_aside or name in options.exclude],
        "folds": len(reading.splits.folds()),
        "algorithms": allowed_algorithms(options, target),
        "skip": list(options.skip),
    }
    return {key: value for key, value in (asdict(options) | settled).items() if value is not None}
