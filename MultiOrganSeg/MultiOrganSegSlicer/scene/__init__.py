"""Reads and writes MRML nodes. Nothing here needs Qt."""
