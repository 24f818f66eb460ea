"""Trees grown on resampled rows, averaged."""

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from dbautoml.training.algorithms._scikit_trees import forest_algorithm

ALGORITHM = forest_algorithm(
    RandomForestClassifier,
    RandomForestRegressor,
    proxy={"column_share": 0.3, "leaf_rows": 2, "inputs": "rich"},
    seconds_per_value=1.8e-8,
    share=1.5,
)
