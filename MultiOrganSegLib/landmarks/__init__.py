"""Joint landmark detection from global and local context (Lay et al., section 2.1)."""
