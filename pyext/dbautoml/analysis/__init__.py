"""Evaluation, explanations, drift and the report. Nothing here knows of an engine."""
