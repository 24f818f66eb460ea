"""Stage 6: spends the time where the expected gain per second is highest.

An algorithm's promise is its weight in the ensemble so far, plus a little for being close to the
leader. Returns diminish, so the gain of its next trial is its promise over all it will have spent.
"""

import math

from dbautoml.training import algorithms
from dbautoml.training.arms import Arm, Move
from dbautoml.training.assembly import preload_writer
from dbautoml.training.blending import Blend, choose_blend
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.stages.bagging import seconds_after_tuning
from dbautoml.training.trials import Outcome

# More time will not help once the latter part of it, and this many trials, gained less than this.
_GAIN = 0.002
_IDLE_TRIALS = 30
_IDLE_SHARE = 0.6
# Trials of an algorithm with less promise than this are not worth a worker's time.
_LEAST_PROMISE = 0.004
_KEPT_CANDIDATES = 60


def tune(lab: Lab, rows: int | None) -> None:
    with lab.stage("tune") as stage:
        preload_writer()
        before = len(lab.trials)
        reason = _Scheduler(lab, rows).run()
        stage.decision = f"trials: {len(lab.trials) - before}; stopped when {reason}"


class _Scheduler:
    def __init__(self, lab: Lab, rows: int | None) -> None:
        self._lab = lab
        names = lab.algorithms
        self._arms = [Arm(lab, name, rows) for name in names]
        self._blend: Blend | None = None
        self._blended_at = (0.0, 0)
        self._blending_seconds = 0.0
        self._last_gain = (math.inf, 0.0, 0)

    def run(self) -> str:
        lab = self._lab
        while True:
            lab.pool.wait_for_worker()
            blend = self._current_blend()
            if lab.left() < 0.15:
                return "time ran out"
            if self._has_stalled():
                lab.pool.end_by(0)
                return "more time stopped helping"
            if choice := self._best_move(blend):
                self._launch(*choice)
            elif lab.pool.running:
                lab.pool.wait_for_one()
            else:
                return "nothing else was worth its time"

    def _current_blend(self) -> Blend:
        """Chosen again when there is news, but never for more than a twentieth of the time."""
        lab, (when, trials) = self._lab, self._blended_at
        now = lab.clock.elapsed()
        is_due = len(lab.trials) > trials and now - when > 20 * self._blending_seconds
        if self._blend is None or is_due:
            self._blend = choose_blend(lab.validated, lab.candidates, lab.serving.price())
            self._blending_seconds = lab.clock.elapsed() - now
            self._blended_at = (now, len(lab.trials))
            lab.reserved = seconds_after_tuning(lab, self._blend, self._blending_seconds)
            self._note_gain(self._blend)
            self._forget_the_worst(self._blend)
        return self._blend

    def _note_gain(self, blend: Blend) -> None:
        loss = blend.loss + 0.01 * self._lab.candidates[0].loss
        if loss < self._last_gain[0] * (1 - _GAIN):
            self._last_gain = (loss, self._lab.clock.elapsed(), len(self._lab.trials))

    def _has_stalled(self) -> bool:
        _, when, trials = self._last_gain
        is_long_ago = when < (1 - _IDLE_SHARE) * self._lab.clock.elapsed()
        return is_long_ago and len(self._lab.trials) - trials >= _IDLE_TRIALS

    def _forget_the_worst(self, blend: Blend) -> None:
        """Bounds memory. The trials' record keeps what they scored."""
        lab = self._lab
        kept = {lab.candidates[0], *blend.members, *(arm.best for arm in self._arms)}
        ranked = sorted(lab.candidates, key=lambda each: (each not in kept, each.loss))
        worst = set(ranked[_KEPT_CANDIDATES:])
        lab.candidates = [each for each in lab.candidates if each not in worst]

    def _best_move(self, blend: Blend) -> tuple[Arm, Move] | None:
        best, best_rate = None, 0.0
        for arm in self._arms:
            promise = self._promise(arm, blend)
            if promise >= _LEAST_PROMISE and (move := arm.next_move()):
                rate = promise * move.urgency / (arm.spent + move.trial.seconds)
                if rate > best_rate:
                    best, best_rate = (arm, move), rate
        return best

    def _promise(self, arm: Arm, blend: Blend) -> float:
        lab = self._lab
        prior = algorithms.load(arm.name).share / 10
        if (best := arm.best) is None:
            return 0.2 * prior if len(lab.candidates) > 1 else prior
        weight = sum(blend.weight_of(e) for e in blend.members if e.config.algorithm == arm.name)
        scale = lab.best.loss + 0.02 * lab.candidates[0].loss
        gap = (best.loss - lab.best.loss) / scale if scale else 0.0
        return weight + 0.3 * prior * math.exp(-gap / 0.15)

    def _launch(self, arm: Arm, move: Move) -> None:
        expected = move.trial.seconds
        arm.spent += expected

        def over(run: Run[Outcome]) -> None:
            arm.spent += run.seconds - expected
            arm.note(run)
            if move.over:
                move.over(run)

        move.launched()
        self._lab.start_trial(move.trial, over)
