"""From folders of labelled scans to a model."""
