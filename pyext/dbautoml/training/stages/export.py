"""Stage 8: one ONNX graph, checked against the native models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dbautoml.errors import FitFailed
from dbautoml.records import Finding
from dbautoml.training.assembly import Disagreement, Export, export
from dbautoml.training.blending import Blend, choose_blend
from dbautoml.training.candidates import BASELINE
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.texts.processes import submit_here

# A call may run over by the larger of 1 s and 3%. Saving needs some of that, and so would a second
# export, of a model that is quick to write.
_GRACE_SECONDS = 0.45
_GRACE_SHARE = 0.02
_QUICK_NODES = 30_000
_ATTEMPTS = 4
_SECONDS_PER_READER = 60


class Exporter:
    """Starts at once, so that the score can be worked out while the blob is written."""

    def __init__(self, lab: Lab, given: Blend | None) -> None:
        lab.reserve(0.0)
        self._lab, self._price = lab, lab.serving.final_price()
        self._allowed = list(lab.finalists)
        self._dropped: set[str] = set()
        self._start(given)

    def finish(self) -> tuple[Blend, Export]:
        for _ in range(_ATTEMPTS):
            self._lab.pool.wait_for([self._run])
            if isinstance(self._run.result, Export) and self._is_quick_enough(self._run.result):
                return self.blend, self._run.result
            self._learn_from(self._run)
            self._start()
        self._lab.pool.end_by(0)
        blend = Blend((self._lab.candidates[0],), np.ones(1), self._lab.candidates[0].loss)
        result = export(self._lab.dataset, blend)
        if isinstance(result, Disagreement):
            raise FitFailed("onnxruntime does not reproduce even the baseline model")
        return blend, result

    def _start(self, given: Blend | None = None) -> None:
        lab = self._lab
        self.blend = given or choose_blend(lab.validated, self._allowed, self._price)
        timed = lab.options.max_latency_us is not None and len(self._allowed) > 1
        seconds = lab.clock.left() + max(_GRACE_SECONDS, _GRACE_SHARE * lab.clock.budget)
        # A small model is never given up for a smaller one, which would be no quicker.
        if sum(member.bag.nodes for member in self.blend.members) <= _QUICK_NODES or timed:
            seconds += 20
        # Nor is a reader, which every member may need.
        seconds += _SECONDS_PER_READER * len(lab.dataset.readers)
        call = partial(export, lab.dataset, self.blend, timed)
        if any(each.recipe.encoder for each in lab.dataset.readers):
            # Writing and checking an encoder takes several copies of it: more than a trial may.
            self._run = lab.pool.watch(submit_here(lab, call, memory=None), seconds)
        else:
            self._run = lab.pool.start(call, seconds)

    def _is_quick_enough(self, result: Export) -> bool:
        return (result.latency or 0) <= (self._lab.options.max_latency_us or np.inf)

    def _learn_from(self, run: Run[Export | Disagreement]) -> None:
        """The next attempt may use any candidate that has not been ruled out."""
        lab, result, members = self._lab, run.result, self.blend.members
        if isinstance(result, Export):
            ratio = (lab.options.max_latency_us or 0) / (result.latency or 1)
            estimated = sum(member.bag.latency for member in members)
            self._price = replace(self._price, most=0.8 * ratio * estimated)
        elif isinstance(result, Disagreement):
            self._drop(result.members, "its export did not match its own predictions")
        elif run.future.cancelled():
            large = [each.name for each in lab.candidates if each.bag.nodes > _QUICK_NODES / 3]
            self._drop(large, "there was no time to export it")
        else:
            self._drop([member.name for member in members], f"its export failed: {run.error}")
        self._allowed = [
            each
            for each in lab.candidates
            if self._dropped.isdisjoint(member.name for member in (each, *each.bases))
        ]

    def _drop(self, names: Sequence[str], cause: str) -> None:
        self._dropped |= set(names) - {BASELINE}
        self._lab.findings += [
            Finding("dropped_member", "note", None, f"{member.name} was left out, because {cause}.")
            for member in self.blend.members
            if member.name in self._dropped
        ]
