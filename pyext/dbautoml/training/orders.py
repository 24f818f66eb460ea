"""What `client.Trainer` asks of the training process for a table of rows."""

from typing import Any

from dbautoml.records import FitResult
from dbautoml.training import planning
from dbautoml.training.pipeline import fit
from dbautoml.training.replaying import replay
from dbautoml.training.request import FitRequest, Link

__all__ = ["distil", "fit", "plan", "replay"]


def plan(request: FitRequest, link: Link) -> dict[str, Any]:
    return planning.plan(request)


def distil(request: FitRequest, link: Link, blob: bytes) -> FitResult:
    from dbautoml.training import distillation  # loads the compiled scorer

    return distillation.distil(blob, request, link.report)
