"""Chooses an encoder and its settings, from the texts, the time and the memory.

The rules for fine-tuning are those of Ludwig's AutoML (Holler et al., 2022), on a count of
operations in place of their fixed hardware.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbautoml.errors import InvalidArgument
from dbautoml.options import FitOptions
from dbautoml.scoring.text.encoding import Tokenizer
from dbautoml.text.catalogue import BASE, MULTILINGUAL, SMALL, is_english
from dbautoml.text.checkpoints import Architecture, Checkpoint

MOST_TRIALS = 5
_MOST_TOKENS, _FEWEST_TOKENS = 128, 16
# Each batch size, and the steps that a run must have to use it.
_BATCHES = {128: 1_000, 64: 1_000, 32: 300, 16: 0}
_SMALLEST_BATCH = min(_BATCHES)
_RATES = (3e-5, 2e-5)
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 6
_STEPS_PER_RUN = 600
_CHARACTERS_PER_TOKEN = 4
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
        return (
            _operations(self.checkpoint.architecture, self.blocks, self.mean_tokens)
            / _EMBEDDING_SPEED
        )

    @property
    def block_bytes(self) -> int:
        shape = self.checkpoint.architecture
        return 4 * shape.block_weights * self.blocks // shape.blocks


def needs_holdout(texts: Sequence[pa.Array], options: FitOptions, core_seconds: float) -> bool:
    """An encoder is tuned once and not for each fold, and may have no time to embed every row."""
    if options.text == "finetune" and (options.folds or 1) > 1:
        raise InvalidArgument('Fine-tuning validates on one holdout, so "folds" must be 1')
    if options.text != "embed":
        return options.text == "finetune"
    characters = sum(np.asarray(pc.utf8_length(each), np.int64) for each in texts)
    tokens = np.minimum(2 + characters / _CHARACTERS_PER_TOKEN, options.max_tokens or _MOST_TOKENS)
    shape = _KNOWN.get(options.encoder or SMALL, _KNOWN[BASE])
    seconds = _operations(shape, shape.blocks, float(tokens.sum())) / _EMBEDDING_SPEED
    return seconds > 0.4 * core_seconds


def plan_encoder(sample: Sequence[str], options: FitOptions, means: Means) -> Plan:
    checkpoint = Checkpoint.open(options.encoder or _choose_encoder(sample, options, means))
    shape, most = checkpoint.architecture, checkpoint.most_tokens
    tokenize = Tokenizer(checkpoint.tokenizer, most)
    lengths = np.array([len(tokenize(text)) for text in sample])
    usual = int(np.clip(np.quantile(lengths, 0.99, method="higher"), _FEWEST_TOKENS, _MOST_TOKENS))
    tokens = min(options.max_tokens or usual, most)
    mean_tokens = float(np.minimum(lengths, tokens).mean())
    # The top blocks serve what the encoder was pretrained for, and add least to another task.
    most_blocks, fewer = round(shape.blocks * 5 / 6), round(shape.blocks * 2 / 3)
    if options.text != "finetune":
        work = _operations(shape, most_blocks, mean_tokens * means.rows) / _EMBEDDING_SPEED
        blocks = most_blocks if work < 0.8 * means.seconds * means.threads else fewer
        return Plan(checkpoint, tokens, mean_tokens, blocks)
    is_ample = _affordable_epochs(shape, mean_tokens, means) >= _FEWEST_EPOCHS
    batches = (options.batch_size,) if options.batch_size else _batches(shape, tokens, means)
    epochs = np.clip(
        np.ceil(_STEPS_PER_RUN * batches[0] / means.rows), _FEWEST_EPOCHS, _MOST_EPOCHS
    )
    # A narrower encoder needs larger steps.
    rates = tuple(float(f"{rate * min((768 / shape.size) ** 1.5, 30):.2g}") for rate in _RATES)
    return Plan(
        checkpoint, tokens, mean_tokens, shape.blocks if is_ample else most_blocks, batches,
        options.learning_rates or rates, options.epochs or float(epochs), means.gpu_memory > 0,
    )  # fmt: skip


def _choose_encoder(sample: Sequence[str], options: FitOptions, means: Means) -> str:
    wanted = [SMALL] if is_english(sample) else [MULTILINGUAL, SMALL]
    if options.text == "finetune" and wanted == [SMALL]:
        lengths = [min(2 + len(text) / _CHARACTERS_PER_TOKEN, _MOST_TOKENS) for text in sample]
        has_time = (
            _affordable_epochs(_KNOWN[BASE], np.mean(lengths).item(), means) >= _FEWEST_EPOCHS
        )
        if has_time and _fits(_KNOWN[BASE], int(max(lengths)), _SMALLEST_BATCH, means):
            wanted = [BASE, SMALL]
    allowed = options.encoders or wanted
    return next((name for name in wanted if name in allowed), allowed[0])


def _batches(shape: Architecture, tokens: int, means: Means) -> tuple[int, ...]:
    """The largest that fits in memory and leaves a run enough steps; then its neighbour."""
    fitting = [batch for batch in _BATCHES if _fits(shape, tokens, batch, means)]
    rows = means.rows * min(1.0, _affordable_epochs(shape, tokens / 2, means) / _FEWEST_EPOCHS)
    batch = next((b for b in fitting if _FEWEST_EPOCHS * rows / b >= _BATCHES[b]), _SMALLEST_BATCH)
    return (batch, *[other for other in (batch // 2, batch * 2) if other in fitting][:1])


def _fits(shape: Architecture, tokens: int, batch: int, means: Means) -> bool:
    # Weights, gradients, two moments and the best weights so far; and what the way back needs.
    weights = 5 * shape.block_weights + shape.word_weights
    kept = 14 * shape.size + 2 * shape.hidden + 2 * shape.heads * tokens
    size = _TORCH_BYTES + 4 * (weights + batch * tokens * shape.blocks * kept)
    return size <= 0.8 * (means.gpu_memory or means.memory)


def _operations(shape: Architecture, blocks: int, tokens: float) -> float:
    return 2 * shape.block_weights * blocks / shape.blocks * tokens


def _affordable_epochs(shape: Architecture, mean_tokens: float, means: Means) -> float:
    speed = _GPU_SPEED if means.gpu_memory else _TUNING_SPEED * means.threads**0.85
    return means.seconds * speed / (3 * _operations(shape, shape.blocks, mean_tokens * means.rows))
