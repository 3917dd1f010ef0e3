"""MultiOrganSeg: organs and their zones from MR and CT. Research software, not a medical device.

Names are imported on first use, so that the command line starts at once.
"""

import importlib
from typing import Any

__version__ = "0.3.1"

_HOMES = {
    "Cancelled": "errors",
    "InputError": "errors",
    "WrongScanError": "errors",
    "shipped_models": "resources",
    "Model": "model.model",
    "describe": "model.description",
    "load_model": "model.storage",
    "save_model": "model.storage",
    "read_scan": "reading",
    "read_reference": "reading",
    "Result": "results.result",
    "measure": "results.measurements",
    "write_meshes": "results.meshes",
    "write_report": "reports.scan_page",
    "write_result": "outputs",
    "Segmenter": "pipeline.segmenter",
    "segment": "pipeline.segmenter",
    "segment_cohort": "batch",
    "segment_file": "batch",
    "Options": "batch",
    "Extras": "outputs",
    "Settings": "training.fitting",
    "train": "trainer",
    "compare_result": "evaluation.metrics",
    "cross_validate": "evaluation.experiments",
    "evaluate": "evaluation.experiments",
    "write_evaluation": "evaluation.summary",
    "synthetic_scan": "synthetic",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
