"""Reads just enough of a statement for our clients to rewrite calls of our functions."""
