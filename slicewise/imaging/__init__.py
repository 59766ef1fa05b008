"""Files to scans, and scans to slices. Nothing here imports torch."""
