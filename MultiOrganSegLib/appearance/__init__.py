"""The multiple-levelset appearance model (Toth et al.)."""
