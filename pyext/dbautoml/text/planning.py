"""Chooses an encoder and its settings, from the texts, the time and the memory.

The rules for fine-tuning are those of Ludwig's AutoML (Holler et al., 2022), on a count of
operations in place of their fixed hardware.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbautoml.errors import InvalidArgument
from dbautoml.options import FitOptions
from dbautoml.scoring.text.encoding import Tokenizer
from dbautoml.text.catalogue import BASE, MULTILINGUAL, SMALL, is_english
from dbautoml.text.checkpoints import Architecture, Checkpoint
from dbautoml.text.schedule import Schedule

_MOST_TRIALS = 5
_MOST_TOKENS, _FEWEST_TOKENS = 128, 16
# Each batch size, and the steps that a run must have to use it.
_BATCHES = {128: 1_000, 64: 1_000, 32: 300, 16: 0}
_SMALLEST_BATCH = min(_BATCHES)
_RATES = (3e-5, 2e-5)
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 6
_STEPS_PER_RUN = 600
_CHARACTERS_PER_TOKEN = 4
# Running the holdout through the encoder may take this share of the budget.
_HELD_SHARES = {"embed": 0.15, "finetune": 0.04}
_FEWEST_HELD, _MOST_HELD = 600, 4_000
_KNOWN = {
    SMALL: Architecture(12, 384, 1536, 12, 30_522),
    BASE: Architecture(12, 768, 3072, 12, 30_522),
}
# Operations a second: onnxruntime and torch on one core of 2020, and a modest GPU.
_EMBEDDING_SPEED, _TUNING_SPEED, _GPU_SPEED = 70e9, 55e9, 5e12
_TORCH_BYTES = 500 * 2**20


@dataclass(frozen=True)
class Means:
    """What the heaviest tier may use."""

    rows: int
    seconds: float
    threads: int
    memory: int
    gpu_memory: int = 0


@dataclass(frozen=True)
class Plan:
    checkpoint: Checkpoint
    tokens: int
    mean_tokens: float
    blocks: int
    # The rest is for fine-tuning. The first batch and rate are tried first.
    batches: tuple[int, ...] = ()
    rates: tuple[float, ...] = ()
    epochs: float = 0.0
    on_gpu: bool = False

    @property
    def seconds_per_row(self) -> float:
        """To score or embed, on one core."""
        return _embedding_seconds(self.checkpoint.architecture, self.blocks, self.mean_tokens)

    @property
    def block_bytes(self) -> int:
        shape = self.checkpoint.architecture
        return 4 * shape.block_weights * self.blocks // shape.blocks

    @property
    def nbytes(self) -> int:
        return self.block_bytes + 4 * self.checkpoint.architecture.word_weights

    @property
    def schedules(self) -> list[Schedule]:
        return [Schedule(rate, size) for size in self.batches for rate in self.rates][:_MOST_TRIALS]


def holdout_parts(
    texts: Sequence[pa.Array], options: FitOptions, core_seconds: float
) -> int | None:
    """One row in how many to hold out, where an encoder rules out folds.

    It is tuned only once, and there may be no time to embed every row.
    """
    if options.text == "finetune" and (options.folds or 1) > 1:
        raise InvalidArgument('Fine-tuning validates on one holdout, so "folds" must be 1')
    if options.text == "ngrams":
        return None
    characters = sum(np.asarray(pc.utf8_length(each), np.int64) for each in texts)
    shape, rows = _KNOWN.get(options.encoder or SMALL, _KNOWN[BASE]), len(texts[0])
    tokens = _likely_tokens(np.asarray(characters), options).sum()
    load = _embedding_seconds(shape, shape.blocks, float(tokens)) / core_seconds
    if options.text == "embed" and load < 0.4:
        return None
    affordable = np.clip(_HELD_SHARES[options.text] * rows / load, _FEWEST_HELD, _MOST_HELD)
    return int(np.clip(max(min(rows // _FEWEST_HELD, 10), rows // affordable), 5, 100))


def plan_encoder(sample: Sequence[str], options: FitOptions, means: Means) -> Plan:
    checkpoint = Checkpoint.open(options.encoder or _choose_encoder(sample, options, means))
    shape, most = checkpoint.architecture, checkpoint.most_tokens
    lengths = np.array(list(map(len, map(Tokenizer(checkpoint.tokenizer, most), sample))))
    usual = int(np.clip(np.quantile(lengths, 0.99, method="higher"), _FEWEST_TOKENS, _MOST_TOKENS))
    tokens = min(options.max_tokens or usual, most)
    # The top blocks serve what the encoder was pretrained for, and add least to another task.
    blocks = round(shape.blocks * 5 / 6)
    plan = Plan(checkpoint, tokens, float(np.minimum(lengths, tokens).mean()), blocks)
    if options.text == "finetune":
        return _for_tuning(plan, options, means)
    is_short = plan.seconds_per_row * means.rows > 0.8 * means.seconds * means.threads
    return replace(plan, blocks=round(shape.blocks * 2 / 3)) if is_short else plan


def _for_tuning(plan: Plan, options: FitOptions, means: Means) -> Plan:
    shape = plan.checkpoint.architecture
    affordable = _affordable_epochs(shape, plan.mean_tokens, means)
    rows = means.rows * min(affordable, _FEWEST_EPOCHS)
    batches = (options.batch_size,) if options.batch_size else _batches(plan, rows, means)
    epochs = max(math.ceil(_STEPS_PER_RUN * batches[0] / means.rows), _FEWEST_EPOCHS)
    # A narrower encoder needs larger steps.
    scale = min((768 / shape.size) ** 1.5, 30)
    return replace(
        plan,
        blocks=shape.blocks if affordable >= _FEWEST_EPOCHS else plan.blocks,
        batches=batches,
        rates=options.learning_rates or tuple(float(f"{rate * scale:.2g}") for rate in _RATES),
        epochs=options.epochs or min(epochs, _MOST_EPOCHS),
        on_gpu=means.gpu_memory > 0,
    )


def _choose_encoder(sample: Sequence[str], options: FitOptions, means: Means) -> str:
    wanted = [SMALL] if is_english(sample) else [MULTILINGUAL, SMALL]
    if options.text == "finetune" and wanted == [SMALL]:
        lengths, base = _likely_tokens(np.array(list(map(len, sample))), options), _KNOWN[BASE]
        has_time = _affordable_epochs(base, float(lengths.mean()), means) >= _FEWEST_EPOCHS
        if has_time and _fits(base, int(lengths.max()), _SMALLEST_BATCH, means):
            wanted = [BASE, SMALL]
    allowed = options.encoders or wanted
    return next((name for name in wanted if name in allowed), allowed[0])


def _likely_tokens(characters: np.ndarray, options: FitOptions) -> np.ndarray:
    """Before there is a tokenizer to ask."""
    most = options.max_tokens or _MOST_TOKENS
    return np.asarray(np.minimum(2 + characters / _CHARACTERS_PER_TOKEN, most))


def _batches(plan: Plan, rows: float, means: Means) -> tuple[int, ...]:
    """The largest that fits the memory and makes enough steps of the rows; then its neighbour."""
    shape = plan.checkpoint.architecture
    fitting = [batch for batch in _BATCHES if _fits(shape, plan.tokens, batch, means)]
    batch = next((each for each in fitting if rows / each >= _BATCHES[each]), _SMALLEST_BATCH)
    return (batch, *[other for other in (batch // 2, batch * 2) if other in fitting][:1])


def _fits(shape: Architecture, tokens: int, batch: int, means: Means) -> bool:
    # Weights, gradients, two moments and the best weights so far; and what the way back needs.
    weights = 5 * shape.block_weights + shape.word_weights
    kept = 14 * shape.size + 2 * shape.hidden + 2 * shape.heads * tokens
    size = _TORCH_BYTES + 4 * (weights + batch * tokens * shape.blocks * kept)
    return size <= 0.8 * (means.gpu_memory or means.memory)


def _embedding_seconds(shape: Architecture, blocks: int, tokens: float) -> float:
    return 2 * shape.block_weights * blocks / shape.blocks * tokens / _EMBEDDING_SPEED


def _affordable_epochs(shape: Architecture, mean_tokens: float, means: Means) -> float:
    speed = _GPU_SPEED if means.gpu_memory else _TUNING_SPEED * means.threads**0.85
    return means.seconds * speed / (6 * shape.block_weights * mean_tokens * means.rows)
