"""From a raw table to what learners see: types, target, folds, encodings and views."""
