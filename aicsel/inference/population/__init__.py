"""Inference from fits with random effects: individuals, predictions and diagnostics."""
