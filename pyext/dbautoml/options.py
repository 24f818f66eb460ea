"""The options of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from dbautoml.json_options import (
    Expected,
    Reader,
    boolean,
    label,
    list_of,
    one_of,
    positive_number,
    read_object,
    size,
    text_value,
    whole_number,
)
from dbautoml.manifest import ColumnKind, Task
from dbautoml.session import Source

Search = Literal["hypergd", "random", "bayesian", "evolutionary"]
TextTier = Literal["ngrams", "embed", "finetune"]
Stage = Literal["select", "rows", "features", "tune", "bagging", "stacking"]


@dataclass(frozen=True)
class FitOptions:
    """Checked options. Column names are spelled exactly as the source spells them."""

    task: Task | None = None
    metric: str | None = None
    positive: str | None = None
    exclude: tuple[str, ...] = ()
    types: Mapping[str, ColumnKind] = field(default_factory=dict)
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    algorithms: tuple[str, ...] | None = None
    search: Search = "hypergd"
    folds: int | None = None
    skip: tuple[Stage, ...] = ()
    max_latency_us: float | None = None
    seed: int = 0
    threads: int | None = None
    memory: int | None = None  # bytes
    promote: bool = True
    scheduler: str | None = None  # the address of a Dask scheduler
    text: TextTier = "ngrams"  # the heaviest tier allowed
    encoder: str | None = None  # a Hugging Face name, or a folder
    # Those that the administrator allows. No caller sets this.
    encoders: tuple[str, ...] | None = None
    max_tokens: int | None = None
    # Fine-tuning.
    batch_size: int | None = None
    learning_rates: tuple[float, ...] = ()
    epochs: float | None = None


def asks_for_numbers(options: FitOptions) -> bool:
    """Whether the task or the metric makes a quantity of the target, whatever it holds."""
    from dbautoml.metrics import find_metric  # It loads NumPy.

    is_numeric = options.metric is not None and find_metric(options.metric).tasks == ("regression",)
    return is_numeric or options.task == "regression"


def parse_options(text: str, source: Source) -> FitOptions:
    """Checks a fit's JSON options, and resolves the columns that they name."""
    exact = {each.name for each in source.columns}  # A plan names every column of a wide table.

    def column(value: object) -> str:
        name = text_value(value)
        return name if name in exact else source.column(name).name

    def types(value: object) -> dict[str, ColumnKind]:
        if not isinstance(value, dict):
            raise Expected('an object such as {"zip": "category"}')
        return {column(name): one_of(ColumnKind)(kind) for name, kind in value.items()}

    def algorithms(value: object) -> object:
        if value == []:
            raise Expected("at least one name")
        return list_of(text_value)(value)

    readers: dict[str, Reader] = {
        "task": one_of(Task),
        "metric": text_value,
        "positive": label,
        "exclude": list_of(column),
        "types": types,
        "weight": column,
        "group": column,
        "time": column,
        "algorithms": algorithms,
        "search": one_of(Search),
        "folds": whole_number(1, 100),
        "skip": list_of(one_of(Stage)),
        "max_latency_us": positive_number,
        "seed": whole_number(0, 2**31 - 1),
        "threads": whole_number(1, 4096),
        "memory": size,
        "promote": boolean,
        "scheduler": text_value,
        "text": one_of(TextTier),
        "encoder": text_value,
        "max_tokens": whole_number(8, 512),
        "batch_size": whole_number(1, 1024),
        "learning_rates": list_of(positive_number),
        "epochs": positive_number,
        # automl_plan explains its choices here, so that a plan can be passed back as it is.
        "about": text_value,
    }
    values = read_object(text, readers)
    values.pop("about", None)
    return FitOptions(**values)
