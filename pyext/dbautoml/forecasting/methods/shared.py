"""Models that all series share. Each is stored as an ONNX file of its own."""

from collections.abc import Callable, Iterator

import numpy as np

from dbautoml.forecasting.history import History, Outlook
from dbautoml.forecasting.windows import Windows, lag_count
from dbautoml.scoring.blob import wire
from dbautoml.scoring.model import Floats

# A network's tensors. Its output is that of its layers, plus `inputs @ SKIP + BIAS`.
SKIP, BIAS, LAYERS = "skip", "bias", "dbautoml.layers"

_CELLS_AT_ONCE = 2**21
_STEPS_AT_ONCE = 2**17
# From here on, the compiled scorer repays even the time that it may take to compile.
_MANY_STEPS = 2**19


def parts_of(history: History, outlook: Outlook) -> Iterator[History]:
    size = max(1, min(_CELLS_AT_ONCE // lag_count(outlook), _STEPS_AT_ONCE // outlook.horizon))
    return (history.take(slice(at, at + size)) for at in range(0, len(history), size))


def by_network(framing: type[Windows], history: History, graph: bytes, outlook: Outlook) -> Floats:
    """These few products need no onnxruntime, which is thus never handed an imported graph."""
    tensor, depth = wire.Contents(graph).tensor, int(wire.metadata(graph)[LAYERS])
    layers = [(tensor(f"weights{at}"), tensor(f"bias{at}")) for at in range(depth)]
    skip, bias = tensor(SKIP), tensor(BIAS)

    def forecast(windows: Windows) -> Floats:
        hidden = inputs = windows.vectors().astype(np.float64)
        for at, (weights, offsets) in enumerate(layers):
            hidden = (np.maximum(hidden, 0) if at else hidden) @ weights + offsets
        return windows.unscaled(inputs @ skip + bias + (hidden if layers else 0))

    return np.vstack([forecast(framing.of(part, outlook)) for part in parts_of(history, outlook)])


def by_trees(history: History, graph: bytes, outlook: Outlook) -> Floats:
    score = _tree_scorer(graph, len(history) * outlook.horizon)

    def forecast(windows: Windows) -> Floats:
        rows, steps = np.divmod(np.arange(windows.base.size), outlook.horizon)
        return windows.unscaled(score(windows.step_columns(rows, steps).astype(np.float64)))

    return np.vstack([forecast(Windows.of(part, outlook)) for part in parts_of(history, outlook)])


def _tree_scorer(graph: bytes, steps: int) -> Callable[[Floats], Floats]:
    """The trees are an ordinary regression model of ours."""
    if steps >= _MANY_STEPS:
        from dbautoml.scoring.scorer import Scorer as Chosen
    else:
        from dbautoml.scoring.stock import StockScorer as Chosen  # type: ignore[assignment]
    scorer = Chosen(graph)
    return lambda columns: scorer.score_columns(list(columns), columns.shape[1]).values
