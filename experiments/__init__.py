"""Recipes to runs: stages, folds, sweeps and the run folder."""
