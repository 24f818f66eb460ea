"""Before any learner: a reader for the text columns in each tier that the budget affords.

A reader's scores are features for the learners, and each reader is a candidate by itself.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from dbautoml.errors import FitFailed
from dbautoml.options import TextTier
from dbautoml.records import Finding
from dbautoml.scoring.model import Encoded, Ngrams
from dbautoml.scoring.structure import block_bytes
from dbautoml.text.checkpoints import MOST_BYTES
from dbautoml.text.planning import MOST_TRIALS, Plan
from dbautoml.text.schedule import Schedule
from dbautoml.training.blending import choose_blend
from dbautoml.training.candidates import Config
from dbautoml.training.checkpoints import Checkpoints, Finished
from dbautoml.training.data.readers import FittedReader, ReaderRecipe
from dbautoml.training.lab import Lab
from dbautoml.training.texts.embedding import fit_embedded
from dbautoml.training.texts.encoders import fetch, shortest_first
from dbautoml.training.texts.ngrams import fit_ngrams
from dbautoml.training.texts.saving import slimmed, with_readers
from dbautoml.training.texts.tuning import fit_tuned
from dbautoml.training.trials import Trial

# The heaviest tier's share of the time that is left, with and without other columns to learn from.
_SHARE_BESIDE_OTHERS, _SHARE_ALONE = 0.65, 0.93
_NGRAM_SHARE, _LIGHTER_SHARE = 0.7, 0.2
# A blob is written, checked, sent and stored at about this rate.
_BYTES_PER_SECOND = 25e6
_SECONDS_PER_TERM = 8e-6
_MOST_SAVED_BYTES = 450 * 2**20
_FEWEST_TO_LEARN_FROM = 200
# A second encoder doubles the time to score, so it must save this share of the loss.
_WORTH_A_SECOND_ENCODER = 0.01
# With text alone there are only the readers' scores to combine.
_COMBINERS = ("linear", "network", "lightgbm")


def read_texts(lab: Lab) -> None:
    if not lab.dataset.texts or not lab.has_folds:
        return
    with lab.stage("text") as stage:
        for fitted in lab.dataset.readers:
            _keep_time_to_save(lab, fitted)
        # Saved trials know the features by number, so none may be added before them.
        if not (lab.interactions or lab.checkpoints.saved(Finished)):
            _fit_tiers(lab)
        _offer_candidates(lab)
        stage.decision = "; ".join(_describe(lab, each) for each in lab.dataset.readers)
        stage.decision = stage.decision or "there was no time to read the text"
    if lab.dataset.is_only_text and lab.options.algorithms is None:
        lab.algorithms = [name for name in lab.algorithms if name in _COMBINERS]


def repeat_readers(lab: Lab, recipes: Sequence[ReaderRecipe]) -> None:
    for recipe in recipes:
        if recipe.schedule:
            fitted = fit_tuned(lab, recipe, [recipe.schedule], 0, math.inf, unlimited=True)
        else:
            fitted = (fit_ngrams if recipe.tier == "ngrams" else fit_embedded)(
                lab, recipe, math.inf
            )
        if fitted is None:
            raise FitFailed(f'The text could not be read again, in the tier "{recipe.tier}"')
        lab.dataset = with_readers(lab.dataset, [fitted])


def _fit_tiers(lab: Lab) -> None:
    tier, columns = lab.options.text, shortest_first(dict(lab.dataset.texts))
    share = _SHARE_ALONE if lab.dataset.is_only_text else _SHARE_BESIDE_OTHERS
    plan = None if tier == "ngrams" else fetch(lab, columns, 0.6 * lab.left())
    left = lab.deadline_in(lab.left() * (_LIGHTER_SHARE if plan else share * _NGRAM_SHARE))
    for done, column in enumerate(columns):
        if not _has(lab, "ngrams", (column,)):
            seconds = left() / (len(columns) - done)
            _adopt(lab, "ngrams", fit_ngrams(lab, ReaderRecipe("ngrams", (column,)), seconds))
    if plan:
        _fit_encoders(lab, plan, columns, share)
    elif tier != "ngrams":
        _note_skipped(lab, tier, "the encoder was not fetched in time")


def _fit_encoders(lab: Lab, plan: Plan, columns: tuple[int, ...], share: float) -> None:
    tier, microseconds = lab.options.text, 1e6 * plan.seconds_per_row
    if microseconds > (lab.options.max_latency_us or math.inf):
        _note_skipped(lab, tier, f"it takes about {microseconds:,.0f} microseconds to score a row")
        return
    recipe = ReaderRecipe("embed", columns, None, plan.checkpoint.name, plan.blocks, plan.tokens)
    size = plan.block_bytes + 4 * plan.checkpoint.architecture.word_weights
    least = plan.seconds_per_row * (len(lab.validated) + _FEWEST_TO_LEARN_FROM) / lab.pool.workers
    seconds = (lab.left() - size / _BYTES_PER_SECOND) * (
        share if tier == "embed" else _LIGHTER_SHARE
    )
    has_room = tier == "embed" or size + plan.block_bytes < MOST_BYTES
    if not (_has(lab, "embed", columns) or _has(lab, "finetune", columns)):
        is_affordable = has_room and least < seconds
        _adopt(lab, "embed", fit_embedded(lab, recipe, seconds) if is_affordable else None)
    if tier == "finetune" and not _has(lab, "finetune", columns):
        added = plan.block_bytes if _has(lab, "embed", columns) else size
        seconds = (lab.left() - added / _BYTES_PER_SECOND) * (share + 1) / 2
        schedules = [Schedule(rate, batch) for batch in plan.batches for rate in plan.rates]
        recipe, tuned = replace(recipe, tier="finetune"), None
        if least < seconds / 2:
            tuned = fit_tuned(
                lab, recipe, schedules[:MOST_TRIALS], plan.epochs, seconds, plan.on_gpu
            )
        _adopt(lab, "finetune", tuned)


def _has(lab: Lab, tier: TextTier, columns: tuple[int, ...]) -> bool:
    return any((e.recipe.tier, e.recipe.columns) == (tier, columns) for e in lab.dataset.readers)


def _adopt(lab: Lab, tier: TextTier, fitted: FittedReader | None) -> None:
    if fitted is None:
        errors = [each.error for each in lab.trials[-1:] if each.error]
        if tier != "embed" or lab.options.text == "embed":
            _note_skipped(lab, tier, next(iter(errors), "the budget or the memory was too small"))
        return
    lab.dataset, saved = with_readers(lab.dataset, [fitted]), slimmed(fitted)
    if isinstance(saved.reader, Encoded) and block_bytes(saved.reader.encoder) > _MOST_SAVED_BYTES:
        lab.checkpoints = Checkpoints()  # No later trial could be resumed without this reader.
    lab.checkpoints.save(saved)
    _keep_time_to_save(lab, fitted)


def _note_skipped(lab: Lab, tier: TextTier, cause: str) -> None:
    message = f'The text tier "{tier}" was not used, because {cause}.'
    lab.findings.append(Finding("text_tier", "warning", None, message))


def _keep_time_to_save(lab: Lab, fitted: FittedReader) -> None:
    """Later stages reckon only with the time that their own members take."""
    if isinstance(reader := fitted.reader, Ngrams):
        seconds = reader.weights.nbytes / _BYTES_PER_SECOND + len(reader.terms) * _SECONDS_PER_TERM
    else:
        is_first = fitted is next(each for each in lab.dataset.readers if each.recipe.encoder)
        seconds = (
            block_bytes(reader.encoder) + is_first * reader.encoder.words.nbytes
        ) / _BYTES_PER_SECOND
    lab.clock = replace(lab.clock, deadline=lab.clock.deadline - seconds)


def _offer_candidates(lab: Lab) -> None:
    """In this process, since it takes no time, and must happen even if there is none left."""
    for number, fitted in enumerate(lab.dataset.readers):
        config = Config(fitted.recipe.tier, {"reader": number, **fitted.recipe.settings()})
        lab.run_at_once(Trial(config, lab.folds, math.inf))
    others = [each for each in lab.candidates if each.config.algorithm != "embed"]
    if lab.dataset.is_only_text and any(each.config.algorithm == "finetune" for each in others):
        price = lab.serving.price()
        both, one = (choose_blend(lab.validated, each, price) for each in (lab.candidates, others))
        if both.loss > (1 - _WORTH_A_SECOND_ENCODER) * one.loss:
            lab.candidates = others
    lab.finalists = list(lab.candidates)


def _describe(lab: Lab, fitted: FittedReader) -> str:
    recipe, reader = fitted.recipe, fitted.reader
    if isinstance(reader, Ngrams):
        return f'{len(reader.terms):,} n-grams of "{lab.dataset.columns[reader.column].name}"'
    if recipe.schedule:
        return f"{recipe.encoder} fine-tuned for {recipe.schedule.steps:,} steps"
    rows = min(recipe.embedded, len(lab.dataset))
    return f"{recipe.encoder} frozen, on {rows:,} rows"
