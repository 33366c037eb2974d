"""Scores of held-out weak labels, and the choice of settings by them."""
