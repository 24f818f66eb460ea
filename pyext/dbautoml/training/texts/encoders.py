"""What the two tiers with an encoder share: its plan, its weights and its texts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbautoml.errors import AutoMLError, FitFailed
from dbautoml.options import FitOptions
from dbautoml.scoring.model import Encoded, Encoder
from dbautoml.scoring.text.encoding import joined
from dbautoml.scoring.text.extras import check_installed
from dbautoml.text.checkpoints import Checkpoint
from dbautoml.text.planning import Means, Plan, plan_encoder
from dbautoml.training.data.readers import ReaderRecipe
from dbautoml.training.data.target import Rows
from dbautoml.training.lab import Lab
from dbautoml.training.limits import worker_count
from dbautoml.training.texts.processes import memory_of, run_here

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 1_000, 3_000
# The heaviest tier can count on this share of the budget.
_SHARE = 0.75


def check_extras(options: FitOptions) -> None:
    """The largest first, since it includes the other."""
    for module in (*["torch"] * (options.text == "finetune"), "tokenizers", "safetensors"):
        check_installed(module)


def shortest_first(texts: Mapping[int, pa.Array]) -> tuple[int, ...]:
    """So that cutting the joined text spares a title."""
    return tuple(sorted(texts, key=lambda at: pc.sum(pc.utf8_length(texts[at])).as_py()))


def joined_texts(columns: Sequence[pa.Array], rows: Rows) -> list[str]:
    return list(map(joined, zip(*(each.take(rows).to_pylist() for each in columns), strict=True)))


def make_plan(columns: Sequence[pa.Array], options: FitOptions, budget: float) -> Plan:
    """It may import torch, so a process that will fork must not call it."""
    check_extras(options)
    rows = len(columns[0])
    sample = joined_texts(columns, np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS])
    means = Means(rows, _SHARE * budget, worker_count(options.threads), memory_of(options))
    if options.text == "finetune":
        from dbautoml.text.finetuning import gpu_memory

        means = replace(means, gpu_memory=gpu_memory())
    return plan_encoder([text[:_SAMPLE_CHARACTERS] for text in sample], options, means)


def fetch(lab: Lab, columns: Sequence[int], seconds: float) -> Plan | None:
    """Plans, and downloads what is missing. None if time ran out; any other failure is an error."""
    texts = [lab.dataset.texts[at][: len(lab.dataset)] for at in columns]
    call = partial(_fetch, texts, lab.options, lab.clock.budget)
    (run,) = run_here(lab, "fetch", [call], seconds, memory=None)
    if isinstance(run.result, AutoMLError):
        raise run.result
    if run.result is None and not run.future.cancelled():
        raise FitFailed(f"The encoder could not be prepared: {run.error}")
    return run.result


def _fetch(texts: Sequence[pa.Array], options: FitOptions, budget: float) -> Plan | AutoMLError:
    try:
        plan = make_plan(texts, options, budget)
        plan.checkpoint.download()
    except AutoMLError as error:
        return error
    return plan


def untrained(recipe: ReaderRecipe, width: int) -> Encoded:
    """The recipe's encoder, under a head of zeros."""
    whole = _load(recipe.encoder)
    # Early blocks keep the words themselves, and later ones their sense.
    depths = {round(len(whole.blocks) * share) for share in (1 / 6, 1 / 2, 5 / 6)} | {recipe.blocks}
    pooled = tuple(sorted(depth - 1 for depth in depths if 0 < depth <= recipe.blocks))
    weights = np.zeros((len(pooled) * whole.words.shape[1], width))
    encoder = replace(whole, blocks=whole.blocks[: recipe.blocks])
    return Encoded(recipe.columns, encoder, recipe.tokens, pooled, weights, np.zeros(width))


@lru_cache(maxsize=1)
def _load(name: str) -> Encoder:
    return Checkpoint.open(name).load()
