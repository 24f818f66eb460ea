"""Turns a model into a program."""

from dataclasses import dataclass

import numpy as np

from dbautoml.manifest import NULL_TEXT, Column
from dbautoml.scoring import model as m
from dbautoml.scoring.calendar import Part
from dbautoml.scoring.native.kernels import dense, features, inputs, outputs
from dbautoml.scoring.native.kernels.tiles import SLOT
from dbautoml.scoring.native.plan_dense import DensePlanner
from dbautoml.scoring.native.plan_trees import TreePlanner
from dbautoml.scoring.native.primitives import Doubles, Int64s
from dbautoml.scoring.native.program import Matrix, Program, call, hash_slots
from dbautoml.scoring.structure import bodies, first_readers, score_limits, simplified


@dataclass(frozen=True)
class Plan:
    program: Program
    # The result's address, then the words that describe each column of a batch.
    header: Int64s
    features: Doubles
    # The features that come straight from a column, by number.
    roots: dict[int, m.Value | m.TextCode]
    # The program's first word after the steps that fill those from Arrow.
    after_roots: int
    # The readers' outputs, by number. In the header they follow the columns, as numbers.
    readings: dict[int, m.ReaderOutput]


def plan(model: m.Model) -> Plan:
    """The model must be sound: the kernels check no index."""
    return _Planner(simplified(model)).plan()


class _Planner:
    def __init__(self, model: m.Model) -> None:
        self._model = model
        self._program = program = Program()
        self._readings = {
            n: f for n, f in enumerate(model.features) if isinstance(f, m.ReaderOutput)
        }
        sources = len(model.manifest.columns) + len(self._readings)
        self._header = program.reserve(Int64s, 1 + sources * inputs.SOURCE_WORDS)
        self._features = program.reserve(Doubles, len(model.features) * SLOT)
        self._raw = program.matrix(model.manifest.width)
        self._blend = program.matrix(model.manifest.width)
        trees = [body for body in bodies(model) if isinstance(body, m.Trees | m.SymmetricTrees)]
        self._trees = TreePlanner(program, trees)
        self._dense = DensePlanner(program, self._features)

    def plan(self) -> Plan:
        model, program = self._model, self._program
        roots = {n: f for n, f in enumerate(model.features) if isinstance(f, m.Value | m.TextCode)}
        for number, root in roots.items():
            self._read(root, model.manifest.columns[root.column], self._slot(number))
        for source, number in enumerate(self._readings, start=len(model.manifest.columns)):
            program.add(inputs.read_numbers, self._source(source), False, self._slot(number))
        after_roots = len(program.words)

        stages: list[list[int]] = [[] for _ in range(len(model.members) + 1)]
        for number, stage in enumerate(first_readers(model.features)):
            stages[stage].append(number)
        self._compute(stages[0])
        program.add(dense.clear, self._blend.start, self._blend.stride)
        for number, member in enumerate(model.members):
            self._member(member)
            self._stack(number)
            self._compute(stages[number + 1])
            if member.weight:
                self._pool(member)
        self._finish()
        return Plan(program, self._header, self._features, roots, after_roots, self._readings)

    def _slot(self, feature: int) -> Doubles:
        return self._features + feature * SLOT

    def _source(self, number: int) -> Int64s:
        return self._header + 1 + number * inputs.SOURCE_WORDS

    def _read(self, root: m.Value | m.TextCode, column: Column, out: Doubles) -> None:
        source = self._source(root.column)
        if isinstance(root, m.Value):
            single = column.single_precision and column.kind == "number"
            self._program.add(inputs.read_numbers, source, single, out)
            return
        levels, slots = [level.encode() for level in root.levels], hash_slots(len(root.levels))
        ends, text = np.cumsum([0, *map(len, levels)]), np.frombuffer(b"".join(levels), np.int8)
        index = (ends, text, np.zeros(slots * inputs.LEVEL_WORDS, np.int64), slots - 1)
        call(inputs.index_levels, len(levels), *index)
        null = (*root.levels, NULL_TEXT).index(NULL_TEXT)
        self._program.add(inputs.read_codes, source, *index, null, len(levels), out)

    def _compute(self, numbers: list[int]) -> None:
        add, slot = self._program.add, self._slot
        for number in numbers:
            out = slot(number)
            match self._model.features[number]:
                case m.NumberCode(source, keys):
                    table = np.full(hash_slots(len(keys)), len(keys), np.int32)
                    index = (len(keys), keys + 0.0, table, len(table) - 1)
                    call(features.index_keys, *index)
                    add(features.number_codes, slot(source), *index, out)
                case m.Pair(left, right, stride):
                    add(features.pair, slot(left), slot(right), stride, out)
                case m.Lookup(source, values):
                    add(features.lookup, slot(source), values, out)
                case m.DatePart(source, part):
                    add(features.part_of_date, slot(source), Part[part], out)
                case m.Arithmetic(operator, left, right):
                    code = features.OPERATORS.index(operator)
                    add(features.arithmetic, code, slot(left), slot(right), out)
                case m.SignedLog(source, scale):
                    add(features.signed_log, slot(source), scale, out)
            self._trees.add_questions(number, out)

    def _member(self, member: m.Member) -> None:
        raw = self._raw
        self._program.add(dense.clear, raw.start, raw.stride)
        for body in member.bodies:
            if isinstance(body, m.Trees):
                self._trees.add_trees(body, raw)
            elif isinstance(body, m.SymmetricTrees):
                self._trees.add_symmetric(body, raw)
            else:
                self._dense.add(body, raw)
        self._program.add(outputs.rescale, *_whole(raw), member.scale, member.offset)

    def _stack(self, member: int) -> None:
        """Keeps the raw outputs that later members read, before the next one overwrites them."""
        for number, feature in enumerate(self._model.features):
            if isinstance(feature, m.MemberOutput) and feature.member == member:
                column = (self._raw.start + feature.output, self._raw.stride)
                self._program.add(features.copy_column, *column, self._slot(number))

    def _pool(self, member: m.Member) -> None:
        model, add, raw = self._model, self._program.add, _whole(self._raw)
        if member.link == "logistic":
            if model.manifest.task == "multiclass":
                add(outputs.log_softmax, *raw)
            add(outputs.clip, *raw, *score_limits(model))
        else:
            if member.link == "exp":
                add(outputs.exp_link, *raw, member.shift)
            if model.manifest.task != "regression":
                add(outputs.clip, *raw, model.low, model.high)
                add(outputs.log_odds, *raw, model.manifest.task == "multiclass")
        add(outputs.add_weighted, *raw, member.weight, self._blend.start)

    def _finish(self) -> None:
        model, add, blend = self._model, self._program.add, _whole(self._blend)
        task = model.manifest.task
        if task == "regression":
            add(outputs.clip, *blend, model.low, model.high)
        add(outputs.rescale, *blend, model.slope, model.offset)
        if task == "multiclass":
            add(outputs.log_softmax, *blend)
            add(outputs.exp_link, *blend, 0.0)
        if task == "multilabel":
            add(outputs.sigmoid, *blend)
        add(outputs.write_result, *blend, task == "binary", self._header)


def _whole(matrix: Matrix) -> tuple[Doubles, int, int]:
    return matrix.start, matrix.stride, matrix.size
