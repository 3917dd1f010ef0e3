"""Chooses which networks to train and what each starts from, and shares the budget among them."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from .._util.arrays import Array, Float64, sigmoid
from ..datasets.cases import Case
from ..imaging.masks import enclosing
from ..imaging.volume import Grid
from ..model.model import Model
from ..network.coarse import CoarseNetwork, coarse_odds
from ..network.layers import MAX_NETWORKS, Network, depth_of, design_layers
from ..network.train import learners
from ..network.train.batches import Batches, OrganBatches, batch_size
from ..network.train.coarse import FieldBatches, crop_shape, field_examples
from ..network.train.encoder import Encoder
from ..network.train.examples import organ_examples
from ..network.train.loop import Learner, Schedule, on_gpu, quickest_type, train_network
from ..pipeline.propose import outline_dice
from ..pipeline.refine import ENOUGH_CASES
from ..progress import Progress, portion
from .checkpoints import Checkpoints
from .log import TrainingLog
from .settings import Settings

_CUTTING_SHARE = 0.01
"""Of the progress bar."""
_CROPS_TO_FOLLOW_MARKS = 4000
"""After fewer, a network's answer to a mark is not yet worth its time."""
_MEASURED_CASES = 6
_COARSE_SHARE, _COARSE_SHARE_FOR_ONE = 0.2, 0.12
"""Of the networks' time. Lay's method seldom loses an organ that has no neighbours to pass for."""
_RESTAINED_SHARE = 0.25
"""Of the real cases. In more copies, a network would learn the edge that the restaining leaves."""
_COARSE_ACROSS_ORGAN, _COARSE_VOXELS = 11, 200_000
"""The coarse grid has at most this many voxels across the usual organ, and around all organs."""


@dataclass(frozen=True, eq=False)
class NetworkRun:
    """What all the networks of one model are trained with."""

    settings: Settings
    checkpoints: Checkpoints
    log: TrainingLog
    deadline: float
    """By `time.monotonic`."""
    donor: Model | None
    """The model whose network a new one starts from, if any."""

    def trained(
        self,
        name: str,
        learner: Learner,
        batches: Batches,
        share: float,
        progress: Progress,
        crops_factor: float = 1.0,
    ) -> Network:
        """Train a network for a share of the time that is left, or for its number of crops."""
        checkpoint = self.checkpoints.path(f"{name.replace(' ', '-')}.pt")
        crops = self.settings.crops and math.ceil(self.settings.crops * crops_factor)
        schedule = Schedule(share * max(self.deadline - time.monotonic(), 1e-3), crops, checkpoint)
        network, curve = train_network(learner, batches, schedule, progress)
        self.log.curves[name] = curve
        self.log.note(f"Trained the {name} on {curve[-1][0]} crops")
        return network

    def seed(self, index: int) -> int:
        return self.settings.seed * (MAX_NETWORKS + 1) + index


def _new_learner(
    run: NetworkRun, spacing: Float64, shape: Array, outputs: int, organs: int, batches: Batches
) -> Learner:
    """Start a 3D network from the donor's weights, or else from random ones."""
    if run.donor is None:
        return learners.fresh(design_layers(spacing, shape, outputs), organs, batches.seed)
    donors = [network for network in run.donor.networks if not network.sliced]
    donor = donors[batches.seed % len(donors)]
    layers = design_layers(spacing, shape, outputs, depth_of(donor.layers))
    kept_outputs = int(isinstance(batches, OrganBatches))
    return learners.borrowed(
        donor,
        layers,
        organs,
        Grid((1, 1, 1), spacing, np.zeros(3)).slice_axis,
        batches,
        kept_outputs,
    )


def _coarse_spacing(model: Model, cases: Sequence[Case]) -> Float64:
    regions = model.plan.regions
    boxes = [enclosing([mask.grid for mask in case.masks.values()]) for case in cases if case.masks]
    around_all = np.median([(box.high - box.low).prod() for box in boxes])
    across = np.median([region.diameter_mm for region in regions]) / _COARSE_ACROSS_ORGAN
    step = max(across, np.cbrt(around_all / _COARSE_VOXELS))
    return np.maximum(regions[0].native_spacing, step)


def usual_coarse_dice(
    coarse: CoarseNetwork, organs: Sequence[str], cases: Sequence[Case]
) -> Float64:
    scores: list[list[float]] = [[] for _ in organs]
    for case in cases[:: -(-len(cases) // _MEASURED_CASES)]:
        all_odds = coarse_odds(coarse, case.image, len(organs))
        for organ, odds, dices in zip(organs, all_odds, scores, strict=True):
            if organ in case.masks:
                dices.append(outline_dice(case.masks[organ], odds.with_array(sigmoid(odds.array))))
    pairs = zip(scores, coarse.usual_dice, strict=True)
    return np.array([np.median(dices or [before]) for dices, before in pairs]).clip(0, 1)


def coarse_network(
    model: Model, cases: Sequence[Case], run: NetworkRun, share: float, progress: Progress
) -> CoarseNetwork:
    """Fine-tune the model's coarse network or train a new one, in a share of the time left."""
    organs, tuned = model.anatomy.organs, model.coarse
    spacing = tuned.spacing if tuned else _coarse_spacing(model, cases)
    examples = field_examples(cases, organs, spacing)
    shape, seed = crop_shape(examples, spacing), run.seed(MAX_NETWORKS)
    batches = FieldBatches(
        seed, quickest_type(), on_gpu(), examples, spacing, shape, len(organs), model.modality
    )
    if tuned:
        learner = learners.fine_tuned(tuned.network)
    else:
        learner = _new_learner(run, spacing, np.array(shape), 1 + len(organs), 1, batches)
        learner = learners.favouring_background(learner)
    # By a count, it gets the same share of the batches as it would of the time.
    organ_crops = fmean(batch_size(plan) for plan in model.plan.regions)
    factor = share / (1 - share) * batches.size / organ_crops
    network = run.trained("coarse network", learner, batches, share, progress, factor)
    coarse = CoarseNetwork(spacing, network, tuned.usual_dice if tuned else np.zeros(len(organs)))
    return replace(coarse, usual_dice=usual_coarse_dice(coarse, organs, cases))


def organ_networks(
    model: Model,
    cases: Sequence[Case],
    encoders: Sequence[Encoder],
    wary: bool,
    run: NetworkRun,
    progress: Progress,
) -> tuple[Network, ...]:
    """Fine-tune the model's networks or train new ones, and a slice network for each encoder."""
    plans, cutting = model.plan.regions, portion(progress, 0, _CUTTING_SHARE)
    examples = organ_examples(cases, model.anatomy, plans, model.modality, cutting)
    spacing = np.median([plan.spacing() for plan in plans], axis=0)
    shape = np.mean([plan.shape for plan in plans], axis=0)
    starts: list[Network | Encoder | int] = [
        *(model.networks or range(run.settings.networks)),
        *encoders,
    ]
    networks, marks = [], np.linspace(_CUTTING_SHARE, 1, len(starts) + 1)
    for index, start in enumerate(starts):
        sliced = start.sliced if isinstance(start, Network) else isinstance(start, dict)
        batches = OrganBatches(run.seed(index), quickest_type(), on_gpu(), examples, sliced, wary)
        if isinstance(start, Network):
            learner = learners.fine_tuned(start)
        elif isinstance(start, dict):
            learner = learners.from_encoder(start, examples.outputs, len(plans), batches.seed)
        else:
            learner = _new_learner(run, spacing, shape, examples.outputs, len(plans), batches)
        name = "slice network" if sliced else "3D network"
        name += f" {index + 1}" if len(starts) > 1 else ""
        report = portion(progress, *marks[index : index + 2])
        network = run.trained(name, learner, batches, 1 / (len(starts) - index), report)
        learned = not sliced and run.log.curves[name][-1][0] >= _CROPS_TO_FOLLOW_MARKS
        followed = isinstance(start, Network) and start.follows_marks
        networks.append(replace(network, follows_marks=learned or followed))
    return tuple(networks)


def with_networks(
    model: Model,
    cases: Sequence[Case],
    restained: Sequence[Case],
    encoders: Sequence[Encoder],
    run: NetworkRun,
    progress: Progress,
) -> Model:
    """Train the coarse network, and then those that refine each organ."""
    share = _COARSE_SHARE if len(model.anatomy.organs) > 1 else _COARSE_SHARE_FOR_ONE
    coarse = model.coarse
    if run.settings.coarse:
        coarse = coarse_network(model, cases, run, share, portion(progress, 0, share))
    # With few cases, a network needs all the variety that it can get, and must trust its guide.
    wary = model.about.training_cases >= ENOUGH_CASES
    copies = restained[: math.ceil(_RESTAINED_SHARE * len(cases))] if wary else restained
    networks = organ_networks(
        model, [*cases, *copies], encoders, wary, run, portion(progress, share, 1)
    )
    if coarse and coarse.usual_dice.max() < coarse.USEFUL_DICE:
        run.log.note("The coarse network has learned too little to be of use, and is left out")
        return replace(model, networks=networks, coarse=None)
    return replace(model, networks=networks, coarse=coarse)
