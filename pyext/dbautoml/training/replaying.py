"""Repeats a fit's recorded decisions, with no clock."""

from dataclasses import replace
from functools import partial, reduce
from itertools import groupby

import numpy as np

from dbautoml.errors import FitFailed
from dbautoml.records import FitResult
from dbautoml.training.blending import Blend
from dbautoml.training.candidates import BASELINE, Bag, Candidate
from dbautoml.training.conclusion import conclude
from dbautoml.training.data.dataset import Dataset
from dbautoml.training.data.reading import read_table
from dbautoml.training.lab import Lab
from dbautoml.training.recipe import MemberRecipe, Recipe
from dbautoml.training.request import FitRequest, Link
from dbautoml.training.stages.audit import look_for_leaks
from dbautoml.training.stages.reading import open_lab
from dbautoml.training.stages.stacking import with_outputs
from dbautoml.training.stages.text import repeat_readers
from dbautoml.training.trials import merge, run_again, run_refit


def replay(request: FitRequest, link: Link, text: str) -> FitResult:
    recipe = Recipe.from_json(text)
    # Measuring the latency would bring the clock back.
    request = replace(request, options=replace(request.options, max_latency_us=None))
    reading = read_table(request)
    splits = replace(reading.splits, count=recipe.fold_count, holdout=recipe.holdout)
    reading = replace(reading, splits=splits)
    lab = open_lab(request, reading, link)
    look_for_leaks(lab)
    with lab.stage("replay") as stage:
        repeat_readers(lab, recipe.readers)
        lab.add_interactions(recipe.interactions)
        fitted = _fit_members(lab, recipe)
        stage.decision = f"fitted {len(recipe.members)} members as recorded"
    members = tuple(fitted[name] for name in recipe.weights)
    blend = Blend(members, np.array(list(recipe.weights.values())), 0.0)
    return replace(conclude(lab, reading, blend), score=recipe.score, recipe=text)


def _fit_members(lab: Lab, recipe: Recipe) -> dict[str, Candidate]:
    fitted = {BASELINE: lab.candidates[0]}
    learned = [member for member in recipe.members if member.name != BASELINE]
    for names, layer in groupby(sorted(learned, key=lambda m: len(m.bases)), lambda m: m.bases):
        bases = tuple(fitted[name] for name in names)
        lab.dataset = with_outputs(lab.dataset, bases)
        runs = {}
        for member in layer:
            lab.pool.wait_for_worker()
            call = partial(_fit_member, lab.dataset, member)
            runs[member.name] = lab.start(member.config, call, lab.left())
        lab.pool.wait_for(runs.values())
        for name, run in runs.items():
            if run.result is None:
                raise FitFailed(f'The member "{name}" could not be fitted again: {run.error}')
            fitted[name] = replace(run.result, name=name, seconds=run.seconds, bases=bases)
    lab.candidates = list(fitted.values())
    lab.finalists = list(lab.candidates)
    return fitted


def _fit_member(dataset: Dataset, member: MemberRecipe) -> Candidate:
    repeats = groupby(member.folds, lambda stop: stop.fold.repeat)
    runs = [run_again(dataset, member.config, list(stops)) for _, stops in repeats]
    candidate = reduce(partial(merge, dataset), runs)
    refits = [run_refit(dataset, member.config, stop) for stop in member.refits]
    return replace(candidate, bag=Bag.merged(refits)) if refits else candidate
