"""Numbers and names as a reader would write them."""

import math

METRIC_NAMES = {
    "auc": ("AUC", "The chance that a positive row is ranked above a negative one"),
    "pr_auc": ("Average precision", "The share of picks that are right, over all list lengths"),
    "log_loss": ("Log loss", "How surprising the outcomes were; lower is better"),
    "accuracy": ("Accuracy", "The share of rows given the right class"),
    "balanced_accuracy": ("Balanced accuracy", "Accuracy, with every class counting equally"),
    "f1": ("F1", "A balance of precision and recall"),
    "precision": ("Precision", "Of the rows given a class, the share that had it"),
    "recall": ("Recall", "Of the rows that had a class, the share given it"),
    "brier": ("Brier score", "The mean squared error of the probability; lower is better"),
    "jaccard": (
        "Jaccard",
        "The labels in both the actual and the predicted set, over those in either",
    ),
    "micro_f1": ("Micro F1", "A balance of precision and recall, over all labels together"),
    "macro_f1": ("Macro F1", "The mean of each label's F1, so that rare ones count as much"),
    "exact_match": ("Exact match", "The share of rows given exactly the right set"),
    "hamming_loss": (
        "Hamming loss",
        "The share of yes-or-no answers that are wrong; lower is better",
    ),
    "rmse": ("RMSE", "The typical error, with large misses counting more"),
    "mae": ("MAE", "The average distance from the actual value"),
    "rmsle": ("RMSLE", "The typical error on a logarithmic scale"),
    "mase": ("MASE", "The average miss, over that of repeating the last season"),
    "rmsse": ("RMSSE", "The typical miss, over that of repeating the last season"),
    "r2": ("R²", "The share of the variation that is explained"),
}
_ALGORITHM_NAMES = {
    "adaboost": "AdaBoost",
    "catboost": "CatBoost",
    "embed": "Frozen encoder",
    "finetune": "Fine-tuned encoder",
    "kernel": "Kernel model",
    "knn": "Nearest neighbours",
    "lightgbm": "LightGBM",
    "linear": "Linear model",
    "naive_bayes": "Naive Bayes",
    "network": "Neural network",
    "ngrams": "N-grams",
    "svm": "Support vector machine",
    "adjusted_network": "Network on adjusted series",
    "ces": "Complex smoothing",
    "ets": "ETS",
    "hw_additive": "Holt-Winters, additive",
    "hw_additive_damped": "Holt-Winters, add., damped",
    "hw_multiplicative": "Holt-Winters, multiplicative",
    "hw_multiplicative_damped": "Holt-Winters, mult., damped",
    "multi_season": "Two-season smoothing",
    "served": "The served model",
    "ses": "Simple smoothing",
    "tsb": "TSB",
}
_MULTIPLES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, (metric,))[0]


def algorithm_name(algorithm: str) -> str:
    return _ALGORITHM_NAMES.get(algorithm, algorithm.replace("_", " ").capitalize())


def figure(value: float | None, digits: int = 3) -> str:
    """To so many significant digits, with all of a large number's whole part."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    if value and not 1e-4 <= abs(value) < 1e15:
        return _with_minus(f"{value:.{digits - 1}e}")
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0
    return _with_minus(f"{value + 0.0:,.{decimals}f}")


def percent(share: float, decimals: int = 0) -> str:
    """Never rounded to 0% or to 100%, unless it is."""
    while decimals < 4 and 0 < share < 1 and round(100 * share, decimals) in (0, 100):
        decimals += 1
    return _with_minus(f"{share + 0.0:.{decimals}%}")


def seconds(value: float | None) -> str:
    if value is None:
        return figure(None)
    if value >= 120:
        return f"{value / 60:.0f} min" if value < 7200 else f"{value / 3600:.1f} h"
    return f"{value:.1f} s" if value < 10 else f"{value:.0f} s"


def tick(value: float, largest: float) -> str:
    """A round number on an axis whose largest is given."""
    for size, letter in _MULTIPLES:
        if value and 10 * size <= largest < 1e16:
            return _with_minus(f"{value / size:,.10g}{letter}")
    return _with_minus(f"{value + 0.0:.10g}")


def _with_minus(text: str) -> str:
    return "\N{MINUS SIGN}" + text[1:] if text.startswith("-") else text
