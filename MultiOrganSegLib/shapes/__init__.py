"""Corresponded meshes, shape models and boundary search (Lay et al., sections 2.2 and 2.3)."""
