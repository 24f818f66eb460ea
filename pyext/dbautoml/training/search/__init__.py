"""Hyperparameter searches, behind one ask-and-tell interface."""
