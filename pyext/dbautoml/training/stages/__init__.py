"""The stages of a fit after reading. `pipeline.fit` runs them in order."""
