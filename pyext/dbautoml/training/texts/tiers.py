"""Shares the time among the tiers, lightest first."""

import math
from dataclasses import replace

from dbautoml.options import TextTier
from dbautoml.records import Finding
from dbautoml.text.checkpoints import MOST_BYTES
from dbautoml.text.planning import Plan
from dbautoml.training.data.readers import FittedReader, ReaderRecipe
from dbautoml.training.lab import Lab
from dbautoml.training.limits import worker_count
from dbautoml.training.texts.embedding import fit_embedded
from dbautoml.training.texts.encoders import fetch, shortest_first
from dbautoml.training.texts.ngrams import fit_ngrams
from dbautoml.training.texts.saving import adopt, saving_seconds
from dbautoml.training.texts.tuning import fit_tuned

# Of the time that is left, the heaviest tier's share: with other columns to learn from, and alone.
_SHARES = {"ngrams": (0.45, 0.65), "embed": (0.65, 0.93), "finetune": (0.82, 0.96)}
_LIGHTER_SHARE = 0.2
_FETCHING_SHARE = 0.6
_FEWEST_TO_LEARN_FROM = 200


def note_unused(lab: Lab, tier: TextTier, cause: str) -> None:
    message = f'The text tier "{tier}" was not used, because {cause}.'
    lab.findings.append(Finding("text_tier", "warning", None, message))


class Tiers:
    """Fits the readers that an earlier attempt has not."""

    def __init__(self, lab: Lab) -> None:
        self._lab, self._heaviest = lab, lab.options.text
        self._columns = shortest_first(lab.dataset.texts)

    def fit(self) -> None:
        # First, so that a missing extra or a failed download is an error at once.
        plan = None if self._heaviest == "ngrams" else self._plan()
        self._fit_ngrams()
        if plan is None:
            return
        recipe = ReaderRecipe(
            "embed", self._columns, None, plan.checkpoint.name, plan.blocks, plan.tokens
        )
        # Two encoders in one model must take the same tokens.
        recipe = next((e.recipe for e in self._lab.dataset.readers if e.recipe.encoder), recipe)
        if not (self._has("embed") or self._has("finetune")):
            self._fit_embedded(plan, recipe)
        if self._heaviest == "finetune" and not self._has("finetune"):
            self._fit_tuned(plan, replace(recipe, tier="finetune", line=None, embedded=0))

    def _plan(self) -> Plan | None:
        lab = self._lab
        plan = fetch(lab, self._columns, _FETCHING_SHARE * lab.left())
        if plan is None:
            cause = "the encoder was not fetched in time"
        elif (latency := 1e6 * plan.seconds_per_row) > (lab.options.max_latency_us or math.inf):
            cause = f"it takes about {latency:,.0f} microseconds to score a row"
        else:
            return plan
        note_unused(lab, self._heaviest, cause)
        self._heaviest = "ngrams"
        return None

    def _fit_ngrams(self) -> None:
        left = self._lab.deadline_in(self._seconds("ngrams", 0))
        for done, column in enumerate(self._columns):
            if not self._has("ngrams", (column,)):
                recipe = ReaderRecipe("ngrams", (column,))
                seconds = left() / (len(self._columns) - done)
                self._adopt("ngrams", fit_ngrams(self._lab, recipe, seconds))

    def _fit_embedded(self, plan: Plan, recipe: ReaderRecipe) -> None:
        seconds = self._seconds("embed", plan.nbytes)
        has_room = self._heaviest == "embed" or plan.nbytes + plan.block_bytes < MOST_BYTES
        is_affordable = has_room and self._least_seconds(plan) < seconds
        fitted = fit_embedded(self._lab, recipe, seconds) if is_affordable else None
        if fitted or self._heaviest == "embed":  # The tuned encoder can stand in for this one.
            self._adopt("embed", fitted)

    def _fit_tuned(self, plan: Plan, recipe: ReaderRecipe) -> None:
        seconds = self._seconds("finetune", plan.block_bytes if self._has("embed") else plan.nbytes)
        fitted = None
        if plan.on_gpu or self._least_seconds(plan) < seconds / 2:
            fitted = fit_tuned(self._lab, recipe, plan.schedules, plan.epochs, seconds, plan.on_gpu)
        self._adopt("finetune", fitted)

    def _seconds(self, tier: TextTier, added_bytes: int) -> float:
        share = _SHARES[tier][self._lab.dataset.is_only_text]
        left = self._lab.left() - saving_seconds(added_bytes)
        return left * (share if tier == self._heaviest else _LIGHTER_SHARE)

    def _least_seconds(self, plan: Plan) -> float:
        rows = len(self._lab.validated) + _FEWEST_TO_LEARN_FROM
        return plan.seconds_per_row * rows / worker_count(self._lab.options.threads)

    def _has(self, tier: TextTier, columns: tuple[int, ...] | None = None) -> bool:
        recipes = (each.recipe for each in self._lab.dataset.readers)
        return any((e.tier, e.columns) == (tier, columns or self._columns) for e in recipes)

    def _adopt(self, tier: TextTier, fitted: FittedReader | None) -> None:
        if fitted:
            adopt(self._lab, fitted)
            return
        errors = (each.error for each in self._lab.trials if each.algorithm == tier and each.error)
        note_unused(self._lab, tier, next(errors, "the budget or the memory was too small"))
