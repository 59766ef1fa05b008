"""LightningDataModules: a cohort and a split to batches."""
