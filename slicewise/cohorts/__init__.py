"""Manifests and folder layouts to cohorts; their checks and splits. Nothing here imports torch."""
