"""Accuracy on scans that a model was not trained on."""
