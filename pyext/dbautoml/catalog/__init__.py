"""Models and what is known about them, in the schema `automl`."""
