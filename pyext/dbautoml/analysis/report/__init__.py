"""One HTML page about a model. It holds no script, and loads nothing."""
