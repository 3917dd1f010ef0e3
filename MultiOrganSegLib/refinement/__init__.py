"""The voxel network: described once, trained in PyTorch, run in Cython."""
