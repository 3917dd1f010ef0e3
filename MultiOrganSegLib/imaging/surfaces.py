"""Smooth iso-surfaces, by VTK. Importing VTK is slow, so segmenting does not import this."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from ..arrays import Float64, Int32
from .volume import Volume


def iso_surface(volume: Volume, level: float, pass_band: float = 0.1) -> tuple[Float64, Int32]:
    """Return the closed surface around values above a positive level, in frame coordinates."""
    padded = volume.padded(1)
    values = np.ascontiguousarray(padded.array, np.float32)
    image = vtkImageData()
    image.SetDimensions(*padded.grid.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(values.ravel()))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, level)
    contour.ComputeNormalsOff()
    smoother = vtkWindowedSincPolyDataFilter()
    smoother.SetInputConnection(contour.GetOutputPort())
    smoother.SetPassBand(pass_band)
    smoother.NormalizeCoordinatesOn()
    smoother.Update()
    surface = smoother.GetOutput()
    indices = vtk_to_numpy(surface.GetPoints().GetData())[:, ::-1]
    faces = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    # Reversing x, y, z reflects the mesh, so its faces are reversed too.
    return padded.grid.point_at(indices), np.ascontiguousarray(faces[:, ::-1], np.int32)
