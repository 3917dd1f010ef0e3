"""The Slicer module's parts: the panel, the scene's logic, and the worker process.

Only the worker imports the library's algorithms, so Slicer itself never loads the binary.
"""
