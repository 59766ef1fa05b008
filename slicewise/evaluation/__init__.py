"""Metrics, intervals, comparisons, figures and the report."""
