"""Writes a model's features, members and blend as steps of SQL."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dbautoml.errors import InvalidArgument
from dbautoml.scoring import model as m
from dbautoml.scoring.calendar import Part, date_part
from dbautoml.scoring.sql import columns as reading
from dbautoml.scoring.sql.bodies import BodyWriter
from dbautoml.scoring.sql.columns import SqlColumn
from dbautoml.scoring.sql.expressions import Dialect, Script, Sql, Step
from dbautoml.scoring.sql.limits import MAX_TERMS, obstacle
from dbautoml.scoring.structure import score_limits, simplified
from dbautoml.scoring.values import match_columns


@dataclass(frozen=True)
class SqlModel:
    """Steps to compute in order, and expressions for the results in terms of them."""

    stages: tuple[tuple[Step, ...], ...]
    # A number, or a label as text.
    prediction: str
    # Of a binary model's positive class, or of the predicted class. None for regression.
    probability: str | None
    probabilities: tuple[str, ...]

    def subquery(self, source: str) -> str:
        """For FROM: the source's columns and every step. On Postgres, use `block` instead."""
        for stage in self.stages:
            steps = ",\n".join(f"  {step.expression} AS {step.name}" for step in stage)
            source = f"(SELECT *,\n{steps}\nFROM {source})"
        return source

    def block(self, last_statements: str) -> str:
        """A PL/pgSQL block, which Postgres neither inlines nor spends minutes compiling."""
        steps = (step for stage in self.stages for step in stage)
        declarations = "".join(f"  {s.name} {s.type} := {s.expression};\n" for s in steps)
        return f"DECLARE\n{declarations}BEGIN\n  {last_statements}\nEND"


def to_sql(
    model: m.Model,
    dialect: Dialect,
    columns: Mapping[str, SqlColumn],
    max_terms: int = MAX_TERMS,
    new_script: Callable[[Dialect, str], Script] = Script,
) -> SqlModel:
    """`columns` are the source's, by name. The model's are found among them as in any row."""
    if reason := obstacle(model, max_terms):
        raise InvalidArgument(f"The model cannot be written as SQL, because {reason}")
    names, prefix = list(columns), "automl_step_"
    while any(name.lower().startswith(prefix) for name in names):
        prefix += "_"
    sources = [columns[names[at]] for at in match_columns(model.manifest.columns, names)]
    return _Writer(simplified(model), new_script(dialect, prefix), sources).write()


class _Writer:
    def __init__(self, model: m.Model, script: Script, sources: Sequence[SqlColumn]) -> None:
        self._model = model
        self._manifest = model.manifest
        self._script = script
        self._sources = sources
        self._bodies = BodyWriter(script, self._feature, model.manifest.width)
        self._features: dict[int, Sql] = {}
        self._raw: list[list[Sql]] = []

    def write(self) -> SqlModel:
        for member in self._model.members:
            self._raw.append(self._member(member))
        scores = self._blend()
        if self._manifest.task == "regression":
            return self._finished(scores[0], None, [])
        if self._manifest.task == "binary":
            positive = ((scores[0] * -1).exp() + 1).within("(1 / {})").named()
            choice = "CASE WHEN {0} > {1} THEN {3} ELSE {2} END"
            label = positive.within(choice, self._manifest.threshold, *self._manifest.classes)
            return self._finished(label, positive, [positive.within("(1 - {})"), positive])
        probabilities = [score.exp().named() for score in self._log_softmax(scores)]
        labels = [self._script.fill("{}", label) for label in self._manifest.classes]
        label, probability = (self._best(probabilities, each) for each in (labels, probabilities))
        return self._finished(label, probability, probabilities)

    def _finished(self, prediction: Sql, probability: Sql | None, each: list[Sql]) -> SqlModel:
        stages = tuple(map(tuple, self._script.stages))
        return SqlModel(
            stages,
            prediction.text,
            probability.text if probability else None,
            tuple(map(str, each)),
        )

    def _best(self, probabilities: Sequence[Sql], choices: Sequence[Sql]) -> Sql:
        """The choice that goes with the predicted class."""
        weights = self._manifest.class_weights or [1] * len(choices)
        weighed = [p * weight for p, weight in zip(probabilities, weights, strict=True)]
        best = self._script.join("greatest({})", ", ", weighed).named()
        pairs = zip(weighed, choices, strict=True)
        return self._script.join(
            "CASE {} END", " ", [best.within("WHEN {} = {} THEN {}", *p) for p in pairs]
        )

    def _feature(self, number: int) -> Sql:
        if number not in self._features:
            self._features[number] = self._compute(self._model.features[number]).named()
        return self._features[number]

    def _compute(self, feature: m.Feature) -> Sql:
        script, earlier = self._script, self._feature
        match feature:
            case m.Value(at):
                column = self._manifest.columns[at]
                read = reading.read_date if column.kind == "date" else reading.read_number
                return read(script, self._sources[at], column)
            case m.TextCode(at, levels):
                return reading.read_code(
                    script, self._sources[at], self._manifest.columns[at], levels
                )
            case m.NumberCode(source, keys):
                return _number_code(earlier(source), keys)
            case m.Pair(left, right, stride):
                return earlier(left) * stride + earlier(right)
            case m.Lookup(source, values):
                return script.element(values, earlier(source))
            case m.DatePart(source, part):
                result: Sql = date_part(earlier(source), Part[part], _floor)
                return result
            case m.Arithmetic(operator, left, right):
                other = earlier(right).within("nullif({}, 0)" if operator == "/" else "{}")
                return reading.finite(earlier(left).within(f"({{}} {operator} {{}})", other))
            case m.SignedLog(source, scale):
                return earlier(source).within("(sign({0}) * ln(1 + abs({0}) * {1}))", scale)
            case m.ReaderOutput():
                raise ValueError("A reader of text cannot be SQL")
            case m.MemberOutput(member, output):
                return self._raw[member][output]

    def _member(self, member: m.Member) -> list[Sql]:
        """The member's raw outputs, before its link."""
        each = [self._bodies.terms(body) for body in member.bodies]
        totals = (
            self._script.total([term for terms in each for term in terms[output]])
            for output in range(self._manifest.width)
        )
        return [(t * member.scale + o).named() for t, o in zip(totals, member.offset, strict=True)]

    def _blend(self) -> list[Sql]:
        model = self._model
        terms = [
            [output * member.weight for output in self._pooled(raw, member)]
            for raw, member in zip(self._raw, model.members, strict=True)
            if member.weight
        ]
        blend = [self._script.total(own) for own in zip(*terms, strict=True)]
        if self._manifest.task == "regression":
            blend = [blend[0].clip(model.low, model.high)]
        return [(b * model.slope + o).named() for b, o in zip(blend, model.offset, strict=True)]

    def _pooled(self, raw: list[Sql], member: m.Member) -> list[Sql]:
        """A member's outputs on the scale where members are added."""
        model, task = self._model, self._manifest.task
        if member.link == "logistic":
            scores = raw if task == "binary" else self._log_softmax(raw)
            return [score.clip(*score_limits(model)) for score in scores]
        outputs = [each.exp() - member.shift for each in raw] if member.link == "exp" else raw
        if task == "regression":
            return outputs
        logarithm = "ln({0} / (1 - {0}))" if task == "binary" else "ln({})"
        return [each.clip(model.low, model.high).named().within(logarithm) for each in outputs]

    def _log_softmax(self, scores: Sequence[Sql]) -> list[Sql]:
        largest = self._script.join("greatest({})", ", ", scores).named()
        total = self._script.total([(score - largest).exp() for score in scores])
        normaliser = (total.within("ln({})") + largest).named()
        return [score - normaliser for score in scores]


def _floor(value: Sql) -> Sql:
    return value.within("floor({})").named()


def _number_code(value: Sql, keys: m.Floats) -> Sql:
    script = value.script
    if len(keys) and (abs(keys).max() >= 2**63 or (keys % 1).any()):
        cases = [value.within("WHEN {} = {} THEN {}", key, code) for code, key in enumerate(keys)]
        return script.join("CASE {} END", " ", [*cases, script.fill("ELSE {}", len(keys))])
    whole = "CASE WHEN {0} = floor({0}) AND abs({0}) < {1} THEN CAST(CAST({0} AS int8) AS text) END"
    return script.position(value.within(whole, 2**63), [str(int(key)) for key in keys])
