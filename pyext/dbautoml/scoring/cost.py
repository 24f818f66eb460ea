"""Estimates of scoring time, in microseconds for a row of a large batch on one core."""

from dbautoml.scoring.model import Body, Kernel, Neighbours, Network, SymmetricTrees, Trees


def estimate_us(body: Body) -> float:
    match body:
        case Trees():
            return min(1e-4 * len(body.feature), 0.03 * len(body.roots))
        case SymmetricTrees():
            return len(body.feature) * (6e-4 + 6e-4 * body.values.shape[2])
        case Network():
            return 8e-5 * sum(layer.weights.size for layer in body.layers) + 0.1
        case Kernel():
            return 8e-5 * body.centres.size + 3e-3 * len(body.centres)
        case Neighbours():
            return 8e-5 * body.points.size + 2e-3 * len(body.points)
    return 20.0
