"""Read, compute, store: one module for each verb, the same on both engines."""
