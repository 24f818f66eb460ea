"""Forecasting. Only `fitting` imports a training library, and only the training process runs it."""
