"""Before any learner: a reader for the text columns in each tier that the budget affords.

A reader's scores are features for the learners, and each reader is a candidate by itself.
"""

import math
from collections.abc import Sequence

from dbautoml.errors import FitFailed
from dbautoml.scoring.model import Ngrams
from dbautoml.training.blending import choose_blend
from dbautoml.training.candidates import Config
from dbautoml.training.checkpoints import Finished
from dbautoml.training.data.readers import FittedReader, ReaderRecipe
from dbautoml.training.lab import Lab
from dbautoml.training.texts.embedding import fit_embedded
from dbautoml.training.texts.ngrams import fit_ngrams
from dbautoml.training.texts.saving import keep_time_to_save, with_readers
from dbautoml.training.texts.tiers import Tiers, note_unused
from dbautoml.training.texts.tuning import fit_tuned
from dbautoml.training.trials import Trial

# A second encoder doubles the time to score, so it must save this share of the loss.
_WORTH_A_SECOND_ENCODER = 0.01
# With text alone there are only the readers' scores to combine.
_COMBINERS = ("linear", "network", "lightgbm")


def read_texts(lab: Lab) -> None:
    options, has_text = lab.options, bool(lab.dataset.texts)
    if options.text != "ngrams" and not has_text:
        note_unused(lab, options.text, 'no column is free text. "types" can say that one is')
    if options.encoder and options.text == "ngrams":
        note_unused(lab, "embed", 'the option "text" does not allow it. Nor was "encoder"')
    if not (has_text and lab.has_folds):
        return
    with lab.stage("text") as stage:
        for fitted in lab.dataset.readers:  # from an earlier attempt
            keep_time_to_save(lab, fitted)
        # Saved trials know the features by number, so none may be added before them.
        if not (lab.interactions or lab.checkpoints.saved(Finished)):
            Tiers(lab).fit()
        _offer_candidates(lab)
        described = "; ".join(_describe(lab, each) for each in lab.dataset.readers)
        stage.decision = described or "there was no time to read the text"
    if lab.dataset.is_only_text and options.algorithms is None:
        lab.algorithms = [name for name in lab.algorithms if name in _COMBINERS]


def repeat_readers(lab: Lab, recipes: Sequence[ReaderRecipe]) -> None:
    for recipe in recipes:
        if recipe.schedule:
            fitted = fit_tuned(lab, recipe, [recipe.schedule], 0, math.inf, unlimited=True)
        else:
            fit = fit_ngrams if recipe.tier == "ngrams" else fit_embedded
            fitted = fit(lab, recipe, math.inf)
        if fitted is None:
            raise FitFailed(f'The text could not be read again, in the tier "{recipe.tier}"')
        lab.dataset = with_readers(lab.dataset, [fitted])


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
