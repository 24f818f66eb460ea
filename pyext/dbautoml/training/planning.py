"""What a fit would settle on, as options that can be edited and passed back."""

from dataclasses import asdict
from typing import Any

from dbautoml.training.data.reading import Reading, read_table
from dbautoml.training.portfolio import allowed_algorithms
from dbautoml.training.request import FitRequest
from dbautoml.training.texts.encoders import make_plan, shortest_first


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
    settled |= _text_settings(request, reading)
    given = asdict(options) | {"encoders": None} | settled
    return {key: value for key, value in given.items() if value is not None}


def _text_settings(request: FitRequest, reading: Reading) -> dict[str, Any]:
    pairs = enumerate(zip(reading.columns, reading.values, strict=True))
    texts = {at: values for at, (column, values) in pairs if column.kind == "text"}
    options, budget = request.options, request.deadline - request.started
    if not texts or options.text == "ngrams":
        return {"learning_rates": None}
    plan = make_plan([texts[at] for at in shortest_first(texts)], options, budget)
    about = f"{plan.blocks} of the encoder's {plan.checkpoint.architecture.blocks} blocks are used"
    return {
        "encoder": plan.checkpoint.name,
        "max_tokens": plan.tokens,
        "batch_size": next(iter(plan.batches), None),
        "learning_rates": plan.rates or None,
        "epochs": plan.epochs or None,
        "about": about + (", on the GPU." if plan.on_gpu else "."),
    }
