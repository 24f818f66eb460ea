"""Gaussian naive Bayes, written to ONNX by skl2onnx."""

import numpy as np
from sklearn.naive_bayes import GaussianNB

from dbautoml.scoring.model import Floats, Subgraph
from dbautoml.training.data.inputs import SCALINGS, Scaling
from dbautoml.training.data.lesson import Lesson
from dbautoml.training.learner import Algorithm, Fitted, Shape, Snapshot
from dbautoml.training.search.space import Choice, Params, Range


def fit(lesson: Lesson, params: Params) -> Fitted:
    design = lesson.design(Scaling(params["scaling"]))
    model = GaussianNB(var_smoothing=params["smoothing"])
    model.fit(design.train.astype(np.float64), lesson.train.labels, lesson.train.weight)
    # A sample may lack classes, and a binary model keeps only the positive one's probability.
    outputs = np.eye(len(lesson.train.classes))[model.classes_, -lesson.width :]
    held = model.predict_proba(design.held.astype(np.float64)) @ outputs
    return Fitted.once(Snapshot(held, lambda: [Subgraph(design.recipe, _graph(model, outputs))]))


def _graph(model: GaussianNB, outputs: Floats) -> bytes:
    # Imported here because it is slow to load, and a trial that is cut early never gets here.
    from onnx import TensorProto, helper, numpy_helper
    from skl2onnx import to_onnx

    sample = np.zeros((1, model.n_features_in_))
    converted = to_onnx(model, sample, options={"zipmap": False}, target_opset=21)
    graph = converted.graph
    needed, nodes = {"probabilities"}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    trimmed = helper.make_graph(
        [*reversed(nodes), helper.make_node("MatMul", ["probabilities", "outputs"], ["raw"])],
        "naive_bayes",
        graph.input,
        [helper.make_tensor_value_info("raw", TensorProto.DOUBLE, [None, outputs.shape[1]])],
        [numpy_helper.from_array(outputs, "outputs")]
        + [tensor for tensor in graph.initializer if tensor.name in needed],
    )
    graph.CopyFrom(trimmed)
    return bytes(converted.SerializeToString())


def seconds(shape: Shape, params: Params) -> float:
    return 0.1 + 1e-7 * shape.rows * shape.inputs


ALGORITHM = Algorithm(
    view="dense",
    proxy={"smoothing": 0.1, "scaling": "log", "inputs": "encoded", "keep": 1.0},
    space={
        "smoothing": Range(0.001, 1.0, log=True),
        "scaling": Choice(SCALINGS),
        "keep": Range(0.1, 1.0, log=True),
    },
    fit=fit,
    seconds=seconds,
    gives_probabilities=True,
    share=0.8,
)
