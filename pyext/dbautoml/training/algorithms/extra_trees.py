"""Trees with randomly placed splits, averaged."""

from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from dbautoml.training.algorithms._scikit_trees import forest_algorithm

ALGORITHM = forest_algorithm(
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    proxy={"column_share": 0.5, "leaf_rows": 1, "inputs": "rich"},
    seconds_per_value=1e-8,
    share=3,
)
