"""The Correct tab: Slicer's Segment Editor, and re-running with what was drawn in it."""

from collections.abc import Callable

import qt
import slicer

from ..i18n import tr as _
from ..jobs import Job
from ..scene import segments
from ..scene.volumes import Node
from .choice import Choice
from .context import Context

_PAUSE_MS = 400
"""How long after an edit an automatic update waits for the next."""


class Correcting:
    def __init__(self, context: Context, choice: Choice, updated: Callable[[], None]) -> None:
        self._context, self._ui, self._choice, self._updated = context, context.ui, choice, updated
        self._editor = context.ui.segmentEditor
        self._attached: Node = None
        self._listed: object = None
        self._segment_ids: list[str | None] = []
        self._tried: object = None
        self._pause = qt.QTimer()
        self._pause.setSingleShot(True)
        self._pause.connect("timeout()", self._update_by_itself)
        self._editor.setMaximumNumberOfUndoStates(20)
        self._editor.setMRMLSegmentEditorNode(self._editor_node())
        ui = context.ui
        changed = "currentNodeChanged(vtkMRMLNode*)"
        context.on(ui.segmentationSelector, changed, context.select_segmentation)
        context.on(ui.updateButton, "clicked()", self._update)
        context.on(ui.givenSegmentComboBox, "activated(int)", context.refresh_soon)
        context.bind(ui.autoUpdateCheckBox, "toggled(bool)", "update_after_edits")
        context.on(ui.tabs, "currentChanged(int)", lambda index: self.set_editing(True))

    def _editor_node(self) -> Node:
        scene = self._context.scene
        node = scene.GetSingletonNode("MultiOrganSeg", "vtkMRMLSegmentEditorNode")
        if not node:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag("MultiOrganSeg")
            node = scene.AddNode(node)
        return node

    def set_editing(self, allowed: bool) -> None:
        """Let the editor have the mouse and keyboard only while it is in sight."""
        if allowed and self._ui.tabs.currentWidget() == self._ui.correctTab:
            self._editor.setupViewObservations()
            self._editor.installKeyboardShortcuts()
        else:
            self._editor.setActiveEffect(None)
            self._editor.uninstallKeyboardShortcuts()
            self._editor.removeViewObservations()

    def detach(self) -> None:
        self._attached = None
        self._editor.setSegmentationNode(None)

    def close(self) -> None:
        self._pause.stop()
        self.detach()

    def _attach(self, node: Node, volume: Node) -> None:
        settings = self._editor_node()
        if self._editor.mrmlSegmentEditorNode() is not settings:
            self._editor.setMRMLSegmentEditorNode(settings)
        if node is not self._attached or self._editor.segmentationNode() is not node:
            self._attached = node
            self._editor.setSegmentationNode(node)
            # The gland and its zones overlap, so painting one must not erase another.
            settings.SetOverwriteMode(settings.OverwriteNone)
            if node and (ids := list(segments.all_segments(node))):
                self._editor.setCurrentSegmentID(ids[0])
        if node and self._editor.sourceVolumeNode() is not volume:
            self._editor.setSourceVolumeNode(volume)

    def _is_foreign(self) -> bool:
        parameters, case = self._context.parameters, self._context.case
        ours = case and case.accepts_update(parameters.volume, parameters.model)
        return bool(parameters.segmentation) and not ours

    def _known(self) -> dict[str, str] | None:
        ui, card = self._ui, self._choice.card
        if not (self._is_foreign() and self._segment_ids and card and card.anatomy):
            return None
        key = self._segment_ids[ui.givenSegmentComboBox.currentIndex]
        return {card.anatomy.names[ui.givenStructureComboBox.currentIndex]: key} if key else None

    def _update(self, by_itself: bool = False) -> None:
        context, source = self._context, self._context.parameters.segmentation

        def keep_for_undo(node: Node, alters_an_edit: bool) -> bool:
            if self._editor.segmentationNode() is not node:
                return False
            # An automatic update joins the stroke's own undo step, so one Undo takes back both.
            if alters_an_edit or not by_itself:
                self._editor.saveStateForUndo()
            return True

        def start() -> Job[Node]:
            chosen = context.parameters
            return context.logic.start_update(
                source,
                chosen.volume,
                chosen.model,
                self._known(),
                self._choice.structures(),
                chosen.force,
                keep_for_undo,
            )

        def done(node: Node) -> None:
            if node is not source:
                source.SetDisplayVisibility(False)
                context.select_segmentation(node)
            if case := context.case:
                context.runner.say("\n".join(case.record.measurements["corrections"]))
                self._updated()

        context.runner.submit(_("Updating"), start, done)

    def note_edit(self, *event: object) -> None:
        self._pause.start(_PAUSE_MS)

    def _update_by_itself(self) -> None:
        context = self._context
        if context.scene.IsBatchProcessing():
            return
        context.refresh_soon()
        case = context.case
        if not (case and context.parameters.update_after_edits) or self._is_foreign():
            return
        if context.runner.busy:
            self.note_edit()
        # Each state is tried once, or undoing an update would only bring it back.
        elif not case.is_updated() and case.digests() != self._tried:
            self._tried = case.digests()
            self._update(by_itself=True)

    def _list_segments(self, node: Node) -> None:
        ui, anatomy = self._ui, self._choice.card and self._choice.card.anatomy
        if not anatomy:
            return
        names: dict[str | None, str] = {}
        if segments.matching(node, anatomy):
            names[None] = _("All that are named like a structure")
        for key, segment in segments.all_segments(node).items():
            names[key] = segment.GetName()
        if self._listed != (names, anatomy):
            self._listed, self._segment_ids = (names, anatomy), list(names)
            ui.givenSegmentComboBox.clear()
            ui.givenSegmentComboBox.addItems(list(names.values()))
            ui.givenStructureComboBox.clear()
            ui.givenStructureComboBox.addItems([segments.shown_name(n) for n in anatomy.names])

    def refresh(self) -> None:
        context, ui, parameters = self._context, self._ui, self._context.parameters
        node, anatomy = parameters.segmentation, self._choice.card and self._choice.card.anatomy
        ui.segmentationSelector.setCurrentNode(node)
        self._attach(node, parameters.volume)
        ui.givenBox.visible = self._is_foreign()
        if self._is_foreign():
            self._list_segments(node)
        ui.givenStructureComboBox.enabled = self._known() is not None
        whole_organs = anatomy and anatomy.names == anatomy.organs
        ui.updateButton.text = _("Update the other organs") if whole_organs else _("Update zones")
        ui.updateButton.enabled = bool(node and parameters.volume) and not context.runner.busy
        ui.autoUpdateCheckBox.checked = parameters.update_after_edits
