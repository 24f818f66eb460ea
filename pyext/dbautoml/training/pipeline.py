"""The fit, stage by stage."""

from dbautoml.records import FitResult
from dbautoml.training.conclusion import conclude
from dbautoml.training.data.reading import read_table
from dbautoml.training.request import FitRequest, Link
from dbautoml.training.stages.audit import check_unseen_keys, look_for_leaks
from dbautoml.training.stages.bagging import bag
from dbautoml.training.stages.construction import construct_features
from dbautoml.training.stages.features import screen_columns, select_features
from dbautoml.training.stages.floor import start_floor
from dbautoml.training.stages.reading import open_lab
from dbautoml.training.stages.rows import sample_rows
from dbautoml.training.stages.selection import select_algorithms
from dbautoml.training.stages.stacking import stack
from dbautoml.training.stages.text import read_texts
from dbautoml.training.stages.tuning import tune


def fit(request: FitRequest, link: Link) -> FitResult:
    """Any stage may find the time gone. The candidates so far then make the model."""
    reading = read_table(request)
    lab = open_lab(request, reading, link)
    read_texts(lab)
    if lab.can_learn and lab.dataset.is_only_text:
        select_algorithms(lab)
        bag(lab)
    elif lab.can_learn:
        screen_columns(lab)
        start_floor(lab)
        look_for_leaks(lab)
        construct_features(lab)
        select_algorithms(lab)
        check_unseen_keys(lab)
        rows = sample_rows(lab)
        select_features(lab, rows)
        tune(lab, rows)
        bag(lab)
        stack(lab)
    return conclude(lab, reading)
