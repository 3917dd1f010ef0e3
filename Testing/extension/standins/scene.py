"""A real MRML scene, with the logics and view nodes that the application would give it."""

import tempfile

import slicer
from vtkmodules.vtkCommonCore import vtkObject

SLICE_VIEWS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
_MODULES = {
    "Colors": slicer.vtkSlicerColorLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Tables": slicer.vtkSlicerTablesLogic,
}


class Scene:
    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.mrml = slicer.mrmlScene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(self.mrml)
        self.logic.SetTemporaryPath(self.folder.name)
        self.modules, self.slices = {}, {}
        # The wheel lacks the application's colour and terminology files, and says so at length.
        vtkObject.GlobalWarningDisplayOff()
        for name, kind in _MODULES.items():
            self.modules[name] = kind()
            self.modules[name].SetMRMLApplicationLogic(self.logic)
            self.modules[name].SetMRMLScene(self.mrml)
            self.logic.SetModuleLogic(name, self.modules[name])
        vtkObject.GlobalWarningDisplayOn()
        self.mrml.AddNode(slicer.vtkMRMLCrosshairNode())
        self.layout = slicer.vtkMRMLLayoutLogic()
        self.layout.SetMRMLScene(self.mrml)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.mrml)
        for name, orientation in SLICE_VIEWS.items():
            view = self.slices[name] = slicer.vtkMRMLSliceLogic()
            view.SetMRMLApplicationLogic(self.logic)
            view.SetMRMLScene(self.mrml)
            node = self.mrml.GetSingletonNode(name, "vtkMRMLSliceNode") or view.AddSliceNode(name)
            view.SetSliceNode(node)
            node.SetDefaultOrientation(orientation)
            node.SetOrientation(orientation)
        self.three_d = self.mrml.GetFirstNodeByClass("vtkMRMLViewNode")
        self.camera = slicer.vtkMRMLCameraNode()
        self.camera.SetLayoutName(self.three_d.GetLayoutName())
        self.mrml.AddNode(self.camera)

    def clear(self):
        vtkObject.GlobalWarningDisplayOff()
        self.mrml.Clear(0)
        vtkObject.GlobalWarningDisplayOn()
