"""The candidates and their ensembles, best first."""

from collections.abc import Sequence
from dataclasses import replace

from dbautoml.records import LeaderboardEntry
from dbautoml.scoring.cost import reader_us
from dbautoml.scoring.model import ReaderOutput
from dbautoml.scoring.structure import read_features
from dbautoml.training.blending import Blend, choose_blend
from dbautoml.training.candidates import Candidate
from dbautoml.training.decisions import quick_score
from dbautoml.training.lab import Lab


def candidate_entries(lab: Lab) -> list[LeaderboardEntry]:
    """Every candidate, and the ensembles that they would make if scoring time were free."""
    free = replace(lab.serving.final_price(), per_microsecond=0.0, most=float("inf"))
    ranked = sorted(lab.candidates, key=lambda each: -each.loss)
    leaders = list({each.config.algorithm: each for each in ranked}.values())
    return [
        _ensemble(lab, "all_models", choose_blend(lab.validated, lab.candidates, free)),
        _ensemble(lab, "best_of_family", choose_blend(lab.validated, leaders, free)),
        *(_single(lab, candidate) for candidate in lab.candidates),
    ]


def leaderboard(
    lab: Lab, entries: list[LeaderboardEntry], served: Blend
) -> tuple[LeaderboardEntry, ...]:
    weights = {member.name: served.weight_of(member) for member in served.members}
    entries = [replace(entry, weight=weights.get(entry.model, 0.0)) for entry in entries]
    sign = -1 if lab.validated.metric.higher_is_better else 1
    ranked = sorted(
        [_ensemble(lab, "served", served), *entries],
        key=lambda entry: float("inf") if entry.score is None else sign * entry.score,
    )
    return tuple(replace(entry, rank=rank) for rank, entry in enumerate(ranked, start=1))


def _latency(lab: Lab, members: Sequence[Candidate]) -> float:
    """With the readers of text that they need, each once."""
    own, dataset = sum(member.bag.latency for member in members), lab.dataset
    if not dataset.readers:
        return own
    read = read_features(body for member in members for body in member.bag.bodies)
    features = (dataset.features[at] for at in read)
    readers = {each.reader for each in features if isinstance(each, ReaderOutput)}
    return own + sum(reader_us(dataset.readers[at].reader) for at in readers)


def _single(lab: Lab, candidate: Candidate) -> LeaderboardEntry:
    params = candidate.config.settings | {"models": candidate.bag.count}
    if candidate.bases:
        params["stacked_on"] = ", ".join(base.name for base in candidate.bases)
    return LeaderboardEntry(
        0, candidate.name, candidate.config.algorithm, candidate.score, 0.0, candidate.seconds,
        _latency(lab, [candidate]), params,
    )  # fmt: skip


def _ensemble(lab: Lab, name: str, blend: Blend) -> LeaderboardEntry:
    scores = blend.calibration(lab.validated).linear(blend.scores())
    return LeaderboardEntry(
        0, name, "ensemble", quick_score(lab.validated, scores), 0.0,
        sum(member.seconds for member in blend.members),
        _latency(lab, blend.members),
        {member.name: round(blend.weight_of(member), 4) for member in blend.members},
    )  # fmt: skip
