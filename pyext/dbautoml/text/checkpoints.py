"""Reads an encoder as Hugging Face publishes it, by name or from a folder, without torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dbautoml.errors import InvalidArgument, LimitExceeded, SetupError
from dbautoml.scoring.model import Affine, Block, Encoder, Singles
from dbautoml.scoring.text.extras import require

_CONFIG, _TOKENIZER, _WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
# A blob is one protobuf message, which ends at 2 GB.
MOST_BYTES = 1_900_000_000
_MOST_POSITIONS = 512
_DISTANCE_BUCKETS, _FURTHEST_BUCKET = 32, 128


@dataclass(frozen=True)
class _Family:
    """What a family of models calls the parts of a block."""

    block: str
    attend: tuple[str, str, str]
    rest: tuple[str, str, str, str, str]
    # RoBERTa and its kin count positions from just past the padding token's number.
    first_position: int = 0


_FEED_FORWARD = ("intermediate.dense", "output.dense", "output.LayerNorm")
_BERT = _Family(
    "encoder.layer",
    ("attention.self.query", "attention.self.key", "attention.self.value"),
    ("attention.output.dense", "attention.output.LayerNorm", *_FEED_FORWARD),
)
_ROBERTA = _Family(_BERT.block, _BERT.attend, _BERT.rest, first_position=2)
_FAMILIES = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "distilbert": _Family(
        "transformer.layer",
        ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        ("attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
    ),
    "mpnet": _Family(
        "encoder.layer",
        ("attention.attn.q", "attention.attn.k", "attention.attn.v"),
        ("attention.attn.o", "attention.LayerNorm", *_FEED_FORWARD),
        first_position=2,
    ),
}


@dataclass(frozen=True)
class Architecture:
    """The sizes that an encoder's time and memory follow from."""

    blocks: int
    size: int
    hidden: int
    heads: int
    vocabulary: int

    @property
    def block_weights(self) -> int:
        return self.blocks * self.size * (4 * self.size + 2 * self.hidden)

    @property
    def word_weights(self) -> int:
        return self.vocabulary * self.size


@dataclass(frozen=True)
class Checkpoint:
    """An encoder's small files. Its weights are fetched only when they are wanted."""

    name: str
    config: Mapping[str, Any]
    tokenizer: bytes

    @classmethod
    def open(cls, name: str) -> "Checkpoint":
        try:
            config = json.loads(_fetch(name, _CONFIG).read_bytes())
            _check_kind(name, config)
            checkpoint = cls(name, config, _fetch(name, _TOKENIZER).read_bytes())
            shape = checkpoint.architecture
        except (AttributeError, KeyError, ValueError) as error:
            raise InvalidArgument(f'The encoder "{name}" has a damaged {_CONFIG}') from error
        if (size := 4 * (shape.block_weights + shape.word_weights)) > MOST_BYTES:
            raise LimitExceeded(
                f'The encoder "{name}" takes {size / 1e9:.1f} GB, and the limit is '
                f"{MOST_BYTES / 1e9:.1f} GB"
            )
        return checkpoint

    @property
    def architecture(self) -> Architecture:
        names = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads")
        if self.config["model_type"] == "distilbert":
            names = ("n_layers", "dim", "hidden_dim", "n_heads")
        return Architecture(*(int(self.config[name]) for name in (*names, "vocab_size")))

    @property
    def most_tokens(self) -> int:
        first = _FAMILIES[self.config["model_type"]].first_position
        return min(int(self.config["max_position_embeddings"]) - first, _MOST_POSITIONS)

    def download(self) -> None:
        _fetch(self.name, _WEIGHTS)

    def load(self) -> Encoder:
        safetensors = require("safetensors")
        try:
            return self._assemble(_Tensors(_fetch(self.name, _WEIGHTS)))
        except (KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
            message = f'The weights of the encoder "{self.name}" cannot be read: {error}'
            raise InvalidArgument(message) from error

    def _assemble(self, tensors: "_Tensors") -> Encoder:
        family, shape = _FAMILIES[self.config["model_type"]], self.architecture
        positions = tensors["embeddings.position_embeddings.weight"][family.first_position :]
        positions = positions[: self.most_tokens]
        if "embeddings.token_type_embeddings.weight" in tensors:
            positions = positions + tensors["embeddings.token_type_embeddings.weight"][0]
        distances = None
        if (buckets := "encoder.relative_attention_bias.weight") in tensors:
            distances = np.ascontiguousarray(tensors[buckets][_buckets(self.most_tokens)].T)
        return Encoder(
            self.name,
            self.tokenizer,
            shape.heads,
            float(self.config.get("layer_norm_eps", 1e-12)),
            tensors["embeddings.word_embeddings.weight"],
            positions,
            tensors.affine("embeddings.LayerNorm"),
            tuple(_block(tensors, family, number) for number in range(shape.blocks)),
            distances,
        )


class _Tensors:
    """A file's arrays, by their names without the prefix that a model with a head gives them."""

    def __init__(self, path: Path) -> None:
        require("ml_dtypes")  # teaches numpy bfloat16
        self._file = require("safetensors").safe_open(path, "numpy")
        names = list(self._file.keys())
        anchor = "embeddings.word_embeddings.weight"
        prefix = next((name.removesuffix(anchor) for name in names if name.endswith(anchor)), "")
        self._names = {
            name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): name
            for name in names
        }

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Singles:
        return np.asarray(self._file.get_tensor(self._names[name]), np.float32)

    def affine(self, *names: str) -> Affine:
        """Several are joined side by side."""
        weights, bias = (
            np.concatenate([self[f"{name}.{part}"] for name in names])
            for part in ("weight", "bias")
        )
        return Affine(np.ascontiguousarray(weights.T), bias)


def _block(tensors: _Tensors, family: _Family, number: int) -> Block:
    own = f"{family.block}.{number}."
    attend = tensors.affine(*(own + name for name in family.attend))
    return Block(attend, *(tensors.affine(own + name) for name in family.rest))


def _buckets(positions: int) -> np.ndarray:
    """MPNet's bucket for each distance: exact where near, logarithmic further, signed by half."""
    gaps, exact = np.arange(1 - positions, positions), _DISTANCE_BUCKETS // 4
    far = np.log2(np.maximum(np.abs(gaps), exact) / exact) / np.log2(_FURTHEST_BUCKET / exact)
    bucket = np.minimum(np.abs(gaps), np.minimum(exact + (far * exact).astype(int), 2 * exact - 1))
    return np.asarray(bucket + 2 * exact * (gaps > 0))


def _check_kind(name: str, config: Mapping[str, Any]) -> None:
    kind = config.get("model_type")
    is_usual = config.get("hidden_act", config.get("activation")) == "gelu" and (
        config.get("position_embedding_type", "absolute") == "absolute"
    )
    if kind not in _FAMILIES or not is_usual:
        raise InvalidArgument(
            f'The encoder "{name}" is of a kind, {kind}, that dbautoml cannot run',
            f"It runs {', '.join(_FAMILIES)}, with GELU and absolute positions.",
        )


def _fetch(name: str, file: str) -> Path:
    needs = f"An encoder needs {_CONFIG}, {_TOKENIZER} and {_WEIGHTS}."
    if name.startswith(("/", ".", "~")):
        path = Path(name).expanduser() / file
        if not path.is_file():
            raise InvalidArgument(f'There is no {file} in the folder "{name}"', needs)
        return path
    hub = require("huggingface_hub")
    try:
        # What is in the cache is used as it is: a refit then needs no network, and shares storage.
        cached = hub.try_to_load_from_cache(name, file)
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(name, file))
    except Exception as error:  # The hub's errors and its HTTP client's share no other base.
        raise SetupError(
            f'The encoder "{name}" could not be downloaded: {file}: {_first_line(error)}',
            f"Check the name and the network, or copy the model to this machine and give its "
            f'folder\'s full path as the option "encoder". {needs}',
        ) from error


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
