"""Runs a model's readers, which turn text into numbers for the compiled scorer."""
