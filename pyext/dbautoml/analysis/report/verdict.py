"""The top of the page, in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dbautoml.analysis.report.facts import Facts
from dbautoml.analysis.report.formats import figure, percent
from dbautoml.analysis.report.quality import ClassCurve
from dbautoml.analysis.results import Measurement

Tone = Literal["good", "caution", "bad"]

# By the kind of finding; the first that applies.
_HEADLINES: dict[str, tuple[Tone, str]] = {
    "unmeasured": ("bad", "There were too few rows to judge this model."),
    "no_better_than_baseline": ("bad", "This model does no better than a constant guess."),
    "leak": ("caution", "Check for a leak before trusting this model."),
    "fallback": ("caution", "Time ran out, so this is only a fallback model."),
}


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    points: Sequence[str]


def verdict(
    facts: Facts, measured: Mapping[str, Measurement], curves: Sequence[ClassCurve]
) -> Verdict:
    kinds = {finding.kind for finding in facts.findings}
    tone, headline = next((_HEADLINES[kind] for kind in _HEADLINES if kind in kinds), _plain(facts))
    points = []
    if facts.history.origin == "import":
        points.append("To measure it, run automl_evaluate on labelled rows that it has not seen.")
    if facts.manifest.task == "binary" and curves and tone != "bad":
        points.append(_ranking(curves[0], facts.manifest.classes[1]))
    if measured and "unmeasured" not in kinds:
        points.append(_decisions(measured) if facts.manifest.classes else _errors(facts, measured))
    if facts.behaviour and tone != "bad":
        leaders = [f"“{row.feature}”" for row in facts.behaviour.importance[:3] if row.share > 0.02]
        if leaders:
            listed = " and ".join(filter(None, [", ".join(leaders[:-1]), leaders[-1]]))
            points.append(f"It relies most on {listed}.")
    return Verdict(tone, headline, points)


def _plain(facts: Facts) -> tuple[Tone, str]:
    if facts.score.value is None:
        return "caution", "This model was made elsewhere, and has not been measured here."
    if any(finding.severity == "warning" for finding in facts.findings):
        return "caution", "This model beats a constant guess, but read the warnings first."
    return "good", "This model clearly beats a constant guess on rows it had not seen."


def _ranking(curve: ClassCurve, positive: str) -> str:
    top = curve.gains[9 if curve.gains[9].ideal == 1 else 19]
    return (
        f"The {top.percentile}% of rows that it ranks highest hold {percent(top.gain)} of all "
        f"“{positive}” cases: {top.lift:.1f} times as many as a random pick."
    )


def _decisions(measured: Mapping[str, Measurement]) -> str:
    if exact := measured.get("exact_match"):
        return (
            f"It names exactly the right labels for {percent(exact.value or 0, 1)} of rows. Always "
            f"naming the same ones would be right for {percent(exact.baseline or 0, 1)}."
        )
    accuracy = measured["accuracy"]
    return (
        f"It names the right class for {percent(accuracy.value or 0, 1)} of rows. Always naming "
        f"the commonest class would be right for {percent(accuracy.baseline or 0, 1)}."
    )


def _errors(facts: Facts, measured: Mapping[str, Measurement]) -> str:
    assert facts.held_out is not None
    most = np.quantile(np.abs(facts.held_out.values[:, 0] - facts.held_out.actual), 0.9)
    return (
        f"It misses by {figure(measured['mae'].value)} on average, where the best constant guess "
        f"misses by {figure(measured['mae'].baseline)}. Nine in ten predictions are within "
        f"{figure(most)}."
    )
