"""The configurations to try first, in an order that was learned from many tables."""

import json
from importlib.resources import files

from dbautoml.errors import InvalidArgument
from dbautoml.options import FitOptions
from dbautoml.training import algorithms
from dbautoml.training.candidates import Config
from dbautoml.training.data.target import Target
from dbautoml.training.losses import is_skewed
from dbautoml.training.search.space import Params

SMALL_TABLE = 4_000


def table_kind(rows: int, classifies: bool) -> str:
    size = "small" if rows < SMALL_TABLE else "large"
    return f"{size} {'classification' if classifies else 'regression'}"


def allowed_algorithms(options: FitOptions, target: Target) -> list[str]:
    """Those that the options and the target allow, in the portfolio's order."""
    names = list(options.algorithms or algorithms.names())
    if not any(algorithms.suits(name, target.task) for name in names):
        raise InvalidArgument(f'The algorithm "{names[0]}" does not suit a {target.task} target')
    names = [name for name in names if algorithms.suits(name, target.task)]
    order = list(_entries(target))
    return sorted(names, key=lambda name: order.index(name) if name in order else len(order))


def starting_configs(algorithm: str, target: Target) -> list[Config]:
    """The first is the algorithm's proxy. On a skewed target they take turns with its logarithm."""
    proxy = Config(algorithm, algorithms.load(algorithm).proxy)
    configs = [proxy.changed(**params) for params in _entries(target).get(algorithm, [{}])]
    if not target.classes and target.metric.name != "rmsle" and is_skewed(target):
        configs = configs if len(configs) > 1 else configs * 2
        # Sums of inputs suit a multiplicative target least, so those learners start with the log.
        first = algorithms.load(algorithm).view == "dense"
        return [each.changed(log_target=(at + first) % 2 == 1) for at, each in enumerate(configs)]
    return configs


def _entries(target: Target) -> dict[str, list[Params]]:
    portfolio = json.loads(files(__package__).joinpath("portfolio.json").read_text())
    entries: dict[str, list[Params]] = portfolio[table_kind(len(target), bool(target.classes))]
    return entries
