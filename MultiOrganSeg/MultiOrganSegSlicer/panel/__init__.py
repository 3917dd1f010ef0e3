"""The panel, written for PythonQt: Qt properties are attributes, and enums are flat."""
