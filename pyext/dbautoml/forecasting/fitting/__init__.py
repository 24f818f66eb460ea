"""The search for a forecast model. `pipeline.fit` shows its stages."""
