"""Rebuilds a model from its graph, as the layout directs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from dbautoml.errors import InvalidModel
from dbautoml.manifest import Manifest
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import wire
from dbautoml.scoring.soundness import check_model

MANIFEST_KEY = "dbautoml.manifest"
LAYOUT_KEY = "dbautoml.layout"
TOKENS_KEY, TOKENIZER_KEY = "dbautoml.tokens", "dbautoml.tokenizer"

_DAMAGE = (ArithmeticError, AttributeError, IndexError, RecursionError, TypeError, ValueError)
_PARTS: dict[str, Any] = {name: part for name, part in vars(m).items() if is_dataclass(part)}


def read_manifest(blob: bytes) -> Manifest:
    """The manifest alone, without reading the graph."""
    with blaming_the_blob():
        metadata = wire.metadata(blob)
    if MANIFEST_KEY not in metadata:
        raise InvalidModel("The blob has no manifest: it is truncated, or not a dbautoml model")
    return Manifest.from_json(metadata[MANIFEST_KEY])


def read_blob(blob: bytes) -> m.Model:
    """The model in a blob, checked to be sound."""
    manifest = read_manifest(blob)
    with blaming_the_blob():
        metadata = wire.metadata(blob)
        layout = json.loads(metadata[LAYOUT_KEY])
        reader = _Reader(wire.Contents(blob), metadata, layout["matrices"])
        model = m.Model(manifest=manifest, **reader.fields(layout["model"]))
        check_model(model)
    return model


@contextmanager
def blaming_the_blob() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InvalidModel(f"The blob is damaged: it lacks {error}") from error
    except _DAMAGE as error:
        raise InvalidModel(f"The blob is damaged: {error}") from error


class _Reader:
    def __init__(
        self, contents: wire.Contents, metadata: dict[str, str], matrices: dict[str, list[int]]
    ) -> None:
        self._contents, self._metadata = contents, metadata
        self._matrices = {name: np.array(numbers, np.int32) for name, numbers in matrices.items()}
        self._tensors: dict[str, Any] = {}

    def fields(self, entry: dict[str, Any]) -> dict[str, Any]:
        return {name: self._value(value) for name, value in entry.items() if name != "type"}

    def _value(self, entry: Any) -> Any:
        match entry:
            case list():
                return tuple(map(self._value, entry))
            case {"type": "Trees"}:
                return self._trees(entry)
            case {"type": name}:
                return _PARTS[name](**self.fields(entry))
            case {"tensor": name, "matrix": matrix}:
                return self._features(self._contents.tensor(name), matrix)
            case {"tensor": name}:
                if name not in self._tensors:
                    self._tensors[name] = self._contents.tensor(name)
                return self._tensors[name]
            case {"levels": node}:
                return self._contents.node(node).strings("keys_strings")
            case {"keys": node}:
                return self._contents.node(node).tensor("keys_tensor")
            case {"array": items, "dtype": "f" | "i" as kind}:
                return np.array(items, np.float64 if kind == "f" else np.int32)
            case {"metadata": key}:
                return self._metadata[key].encode()
            case {"function": name}:
                # Few models have one, and the rest are spared the import of onnx.
                from dbautoml.scoring.blob.subgraph import function_as_model

                return function_as_model(self._contents.function(name))
        return entry

    def _features(self, positions: Any, matrix: str) -> m.Indices:
        numbers = self._matrices[matrix]
        if positions.min() < 0 or positions.max() >= len(numbers):
            raise ValueError("a feature index is out of range")
        return np.asarray(numbers.take(positions))

    def _trees(self, entry: dict[str, Any]) -> m.Trees:
        node = self._contents.node(entry["node"])
        roots = node.integers("tree_roots")
        if "values" in entry:
            values, first_output = self._value(entry["values"]), np.zeros_like(roots)
        else:
            values = node.tensor("leaf_weights").reshape(-1, 1)
            first_leaves = roots + np.arange(len(roots))
            first_output = node.integers("leaf_targetids").take(first_leaves, mode="clip")

        def children(side: str) -> m.Indices:
            return node.integers(f"nodes_{side}nodeids") ^ -node.integers(f"nodes_{side}leafs")

        return m.Trees(
            roots=roots,
            first_output=first_output,
            feature=self._features(node.integers("nodes_featureids"), entry["matrix"]),
            threshold=node.tensor("nodes_splits"),
            left=children("false"),
            right=children("true"),
            values=values,
        )
