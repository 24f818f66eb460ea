"""Fits each tier's reader on the shared folds. `stages.text` decides which, and for how long."""
