"""Every decision of a fit that the clock had a say in, as JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from dbautoml.records import Score
from dbautoml.training.blending import Blend
from dbautoml.training.candidates import Candidate, Config, Stop
from dbautoml.training.data.dataset import Dataset
from dbautoml.training.data.readers import ReaderRecipe
from dbautoml.training.data.splits import Fold
from dbautoml.training.interactions import Interaction


@dataclass(frozen=True)
class MemberRecipe:
    name: str
    config: Config
    folds: tuple[Stop, ...]
    refits: tuple[Stop, ...]
    bases: tuple[str, ...]

    @classmethod
    def of(cls, member: Candidate) -> "MemberRecipe":
        refits = tuple(stop for stop in member.bag.stops if stop.fold.number is None)
        bases = tuple(base.name for base in member.bases)
        return cls(member.name, member.config, member.folds, refits, bases)


@dataclass(frozen=True)
class Recipe:
    fold_count: int
    holdout: bool
    interactions: tuple[Interaction, ...]
    members: tuple[MemberRecipe, ...]  # each after those that it reads
    weights: Mapping[str, float]
    score: Score
    readers: tuple[ReaderRecipe, ...] = ()

    @classmethod
    def of(
        cls, dataset: Dataset, interactions: Sequence[Interaction], blend: Blend, score: Score
    ) -> "Recipe":
        members = tuple(map(MemberRecipe.of, blend.with_bases()))
        weights = {member.name: blend.weight_of(member) for member in blend.members}
        splits, readers = dataset.splits, tuple(each.recipe for each in dataset.readers)
        return cls(
            splits.count, splits.holdout, tuple(interactions), members, weights, score, readers
        )

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Recipe":
        fields = json.loads(text)
        return cls(
            fields["fold_count"],
            fields["holdout"],
            tuple(Interaction(tuple(e["features"]), e["operator"]) for e in fields["interactions"]),
            tuple(map(_member, fields["members"])),
            fields["weights"],
            Score(**fields["score"]),
            tuple(map(ReaderRecipe.from_fields, fields["readers"])),
        )


def _member(fields: dict[str, Any]) -> MemberRecipe:
    folds, refits = (tuple(map(_stop, fields[key])) for key in ("folds", "refits"))
    return MemberRecipe(
        fields["name"], Config(**fields["config"]), folds, refits, (*fields["bases"],)
    )


def _stop(fields: dict[str, Any]) -> Stop:
    return Stop(Fold(**fields["fold"]), fields["step"], fields["effort"])
