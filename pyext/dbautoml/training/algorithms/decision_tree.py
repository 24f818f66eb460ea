"""One tree, which a person can read."""

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from dbautoml.training.algorithms._scikit_trees import averaged, leaf_rows, picks_one_class
from dbautoml.training.data.inputs import INPUTS
from dbautoml.training.data.lesson import Lesson
from dbautoml.training.learner import Algorithm, Fitted, Shape
from dbautoml.training.search.space import Choice, Params, Range


def fit(lesson: Lesson, params: Params) -> Fitted:
    binned = lesson.binned()
    tree = (DecisionTreeClassifier if picks_one_class(lesson) else DecisionTreeRegressor)(
        max_depth=params["depth"],
        min_samples_leaf=leaf_rows(lesson, min(params["leaf_rows"], len(lesson.train) // 8)) or 1,
        random_state=lesson.seed,
    )
    tree.fit(binned.train, lesson.train.values, lesson.train.weight)
    return averaged(tree, [tree], binned, lesson)


def seconds(shape: Shape, params: Params) -> float:
    return float(0.01 + 3e-8 * shape.rows * shape.inputs * params["depth"])


ALGORITHM = Algorithm(
    view="bins",
    proxy={"depth": 7, "leaf_rows": 10, "inputs": "encoded"},
    space={
        "depth": Range(2, 16, integer=True),
        "leaf_rows": Range(1, 200, log=True, integer=True),
        "inputs": Choice(INPUTS),
    },
    fit=fit,
    seconds=seconds,
    gives_probabilities=True,
    share=0.2,
)
