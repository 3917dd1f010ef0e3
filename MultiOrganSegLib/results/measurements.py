"""A result's numbers, as plain data."""

from typing import Any

from .. import __version__
from .prostate import GLAND, measure_prostate
from .result import Result


def measure(result: Result, psa: float | None = None) -> dict[str, Any]:
    """Return every structure's volume, status and confidence, and the prostate's measurements."""
    measurements: dict[str, Any] = {
        "software": f"MultiOrganSeg {__version__}",
        "model": result.model.about.name,
        "method": result.method,
        "confidence": result.confidence,
        "structures": {
            name: {
                "status": finding.status,
                "volume_ml": finding.volume_ml,
                "confidence": finding.confidence,
                "known": finding.known,
            }
            for name, finding in result.findings.items()
        },
        "warnings": list(result.warnings),
    }
    if GLAND in result.masks:
        measurements[GLAND] = measure_prostate(result.masks, psa)
    return measurements


def flattened(measurements: dict[str, Any]) -> dict[str, object]:
    """Return measurements as one row of a table."""
    row = {key: measurements[key] for key in ("model", "method", "confidence")}
    for name, values in measurements["structures"].items():
        row |= {f"{name}_{key}": values[key] for key in ("status", "volume_ml", "confidence")}
    if gland := measurements.get(GLAND):
        row["ellipsoid_volume_ml"] = gland["ellipsoid_volume_ml"]
        row |= {f"{name}_mm": mm for name, mm in gland["diameters_mm"].items()}
        row |= {f"{name}_share": share for name, share in gland["zone_shares"].items()}
        row |= {key: gland[key] for key in ("psa_ng_ml", "psa_density_ng_ml_cc")}
        row |= {f"{region['name']}_ml": region["volume_ml"] for region in gland["regions"]}
    return row | {"warnings": " ".join(measurements["warnings"])}
