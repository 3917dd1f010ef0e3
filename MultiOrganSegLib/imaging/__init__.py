"""Volumes in patient space: geometry, files, resampling and normalisation."""
