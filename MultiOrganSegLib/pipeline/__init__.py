"""The stages, composed into the three methods."""
