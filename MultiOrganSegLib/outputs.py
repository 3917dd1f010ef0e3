"""Writes a result to the file or folder that a name asks for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .errors import require
from .files import PathLike, write_csv, write_text
from .imaging.io import Scan, holds_others_work, image_suffix, write_image
from .imaging.seg_nrrd import write_segmentation
from .imaging.volume import Volume, image_like
from .results.measurements import flattened, measure
from .results.prostate import GLAND, region_map
from .results.result import Result

_FOLDER_IMAGES = ("labels.nii.gz", "segmentation.seg.nrrd", "regions.nii.gz")
_DICOM_HEADER_BYTES = 8192


@dataclass(frozen=True)
class Extras:
    """What to write beside the labels."""

    measurements: bool = False
    report: bool = False
    meshes: str | None = None
    """A mesh format."""
    maps: bool = False
    """The uncertainty map and the reconstruction."""
    rtstruct: bool = False
    psa: float | None = None
    identify: bool = False
    """Name the patient, or else the file, in the report."""
    overwrite: bool = False


def is_single_file(output: PathLike) -> bool:
    return bool(image_suffix(output)) or Path(output).suffix.lower() == ".dcm"


def refuse_to_lose(path: Path, overwrite: bool) -> None:
    """Refuse to replace an image or DICOM file, unless it is an untouched result of ours."""
    if overwrite or not path.is_file():
        return
    if image_suffix(path):
        foreign = holds_others_work(path)
    else:
        with path.open("rb") as file:
            header = file.read(_DICOM_HEADER_BYTES)
        foreign = header[128:132] == b"DICM" and b"MultiOrganSeg" not in header
    require(
        not foreign, f"{path}: was edited or made elsewhere; choose another name, or --overwrite"
    )


def _write_labels(result: Result, path: Path, rtstruct: bool) -> None:
    masks = {finding.structure: finding.mask for finding in result.findings.values()}
    if image_suffix(path) == ".seg.nrrd":
        write_segmentation(masks, result.scan.image, path)
    elif image_suffix(path):
        write_image(result.labels, path)
    else:
        from .dicom.export import write_rtstruct, write_seg

        (write_rtstruct if rtstruct else write_seg)(
            masks, result.scan, path, result.model.about.name
        )


def _identity(scan: Scan) -> str:
    if not scan.dicom_files:
        return Path(scan.name).name
    from .dicom.series import patient_identity

    return patient_identity(scan)


def _write_extras(
    result: Result,
    folder: Path,
    prefix: str,
    extras: Extras,
    reference: Mapping[str, Volume] | None,
) -> None:
    if extras.measurements:
        measurements = measure(result, extras.psa)
        write_text(folder / f"{prefix}measurements.json", json.dumps(measurements, indent=2))
        write_csv(folder / f"{prefix}measurements.csv", [flattened(measurements)])
        if GLAND in result.masks:
            regions = image_like(result.scan.image, region_map(result.masks)[0])
            write_image(regions, folder / f"{prefix}regions.nii.gz")
    if extras.maps:
        write_image(result.uncertainty, folder / f"{prefix}uncertainty.nii.gz")
        write_image(result.reconstruction, folder / f"{prefix}reconstruction.nii.gz")
    if extras.meshes:
        from .results.meshes import write_meshes

        write_meshes(result, folder / f"{prefix}meshes", extras.meshes)
    if extras.report:
        from .reports.scan_page import write_report

        identity = _identity(result.scan) if extras.identify else None
        write_report(result, folder / f"{prefix}report.html", reference, extras.psa, identity)


def _prefix(output: Path) -> str:
    return output.name[: -len(image_suffix(output) or ".dcm")] + "."


def planned_images(output: Path, extras: Extras) -> list[Path]:
    """Return every image or DICOM file that writing to this output may replace."""
    maps = ["uncertainty.nii.gz", "reconstruction.nii.gz"] * extras.maps
    if not is_single_file(output):
        return [
            output / name for name in (*_FOLDER_IMAGES, *maps, *["rtstruct.dcm"] * extras.rtstruct)
        ]
    beside = maps + ["regions.nii.gz"] * extras.measurements
    return [output, *(output.with_name(_prefix(output) + name) for name in beside)]


def write_result(
    result: Result,
    output: PathLike,
    extras: Extras | None = None,
    reference: Mapping[str, Volume] | None = None,
) -> None:
    """Write a label map, .seg.nrrd or .dcm with any extras beside it; or a folder of results."""
    output, extras = Path(output), extras or Extras()
    for path in planned_images(output, extras):
        refuse_to_lose(path, extras.overwrite)
    if is_single_file(output):
        _write_labels(result, output, extras.rtstruct)
        _write_extras(result, output.parent, _prefix(output), extras, reference)
        return
    for name in ["rtstruct.dcm"] * extras.rtstruct + list(_FOLDER_IMAGES[:2]):
        _write_labels(result, output / name, extras.rtstruct)
    _write_extras(result, output, "", replace(extras, measurements=True), reference)
