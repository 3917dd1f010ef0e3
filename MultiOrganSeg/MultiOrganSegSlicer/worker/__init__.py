"""The child process that does the work, and the way Slicer talks to it."""
