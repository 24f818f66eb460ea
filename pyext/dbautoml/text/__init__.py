"""Fits the readers of text columns: n-grams, a frozen encoder, and a fine-tuned one."""
