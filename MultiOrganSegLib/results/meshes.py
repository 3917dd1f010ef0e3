"""Smooth, watertight meshes that enclose the volume of their labels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from ..arrays import Float64, Int32
from ..errors import require
from ..files import PathLike, safe_names, write_bytes
from ..imaging.masks import occupancy, volume_mm3
from ..imaging.surfaces import iso_surface
from ..imaging.volume import Volume
from ..resources import MESH_FORMATS
from ..shapes.mesh import enclosed_mm3, vertex_normals
from .result import Result

_MAX_VOXELS = 500_000
_MARK = "SPACE=LPS"
"""How Slicer reads a mesh file's coordinate system."""


def surface(mask: Volume, max_voxels: int = _MAX_VOXELS) -> tuple[Float64, Int32]:
    """Return a non-empty mask's vertices in LPS, and faces that wind outwards."""
    grid, wanted = mask.grid, volume_mm3(mask)
    extent = grid.high - grid.low
    # Near-cubic voxels smooth evenly; a thick slice is divided, a fine pixel merged.
    step = max(
        min(np.cbrt(grid.voxel_mm3), np.cbrt(wanted) / 8), np.cbrt(extent.prod() / max_voxels)
    )
    filled = occupancy(mask, grid.covering(grid.low - grid.spacing, grid.high + grid.spacing, step))
    # The level at which the smoothed label keeps its volume, so that thin parts survive.
    count = max(1, round(wanted / filled.grid.voxel_mm3))
    level = np.partition(filled.array, -count, axis=None)[-count]
    vertices, faces = iso_surface(
        filled, float(np.clip(0.999 * level, 1e-4, 0.499)), pass_band=0.03
    )
    normals = vertex_normals(vertices, faces)
    for _ in range(4):
        enclosed = enclosed_mm3(vertices, faces)
        growth = (enclosed_mm3(vertices + 0.01 * step * normals, faces) - enclosed) / (0.01 * step)
        vertices = vertices + normals * np.clip((wanted - enclosed) / growth, -step / 2, step / 2)
    # Frame coordinates are left-handed.
    return grid.to_lps(vertices), np.ascontiguousarray(faces[:, ::-1])


def poly_data(vertices: Float64, faces: Int32) -> vtkPolyData:
    points, cells, mesh = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(vertices.astype(np.float32), deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(faces.astype(np.int64).ravel(), deep=True))
    mesh.SetPoints(points)
    mesh.SetPolys(cells)
    return mesh


def _stl(vertices: Float64, faces: Int32) -> bytes:
    records = np.zeros(
        len(faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")]
    )
    a, b, c = vertices[faces.T]
    normals = np.cross(b - a, c - a)
    records["normal"] = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20)
    records["corners"] = vertices[faces]
    return (
        f"MultiOrganSeg. {_MARK}".encode().ljust(80)
        + len(faces).to_bytes(4, "little")
        + records.tobytes()
    )


def _obj(vertices: Float64, faces: Int32) -> bytes:
    points = "v %.4f %.4f %.4f\n" * len(vertices) % tuple(vertices.ravel().tolist())
    triangles = "f %d %d %d\n" * len(faces) % tuple((faces + 1).ravel().tolist())
    return f"# MultiOrganSeg. {_MARK}\n{points}{triangles}".encode()


def _vtp(vertices: Float64, faces: Int32) -> bytes:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    mesh, space, writer = poly_data(vertices, faces), vtkStringArray(), vtkXMLPolyDataWriter()
    space.SetName("SPACE")
    space.InsertNextValue("LPS")
    mesh.GetFieldData().AddArray(space)
    writer.SetInputData(mesh)
    writer.SetDataModeToBinary()
    writer.WriteToOutputStringOn()
    writer.Write()
    return str(writer.GetOutputString()).encode()


def write_mask_meshes(
    masks: Mapping[str, Volume], folder: PathLike, kind: str = "stl"
) -> list[Path]:
    """Write one file for each non-empty mask, and return their paths."""
    require(kind in MESH_FORMATS, f"mesh format must be one of {', '.join(MESH_FORMATS)}")
    encode = {"stl": _stl, "obj": _obj, "vtp": _vtp}[kind]
    filled = {name: mask for name, mask in masks.items() if mask.array.size}
    paths = [Path(folder) / f"{name}.{kind}" for name in safe_names(filled)]
    for path, mask in zip(paths, filled.values(), strict=True):
        write_bytes(path, encode(*surface(mask)))
    return paths


def write_meshes(result: Result, folder: PathLike, kind: str = "stl") -> list[Path]:
    """Write each structure that was found as STL, OBJ or VTP, in LPS."""
    return write_mask_meshes(result.masks, folder, kind)
