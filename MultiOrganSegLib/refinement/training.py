"""Trains the network against the clock."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..anatomy import Anatomy
from ..arrays import Float32
from ..cases import Case
from ..errors import Cancelled
from ..files import written_whole
from ..native import keep_freed_memory
from ..parallel import each, thread_count
from ..progress import Progress
from .augment import Example, make_example, patch_shape, random_crop
from .layers import Network, design_layers
from .regions import RegionPlan
from .torch_network import TorchNetwork

_BATCH_VOXELS = 120_000
_CHECKPOINT_SECONDS = 30
_FREEZE_AT = 0.85
"""Batches are small, so the last part of training uses fixed statistics, as inference does."""


@dataclass(frozen=True)
class Schedule:
    """How long to train, and where to keep the state that lets a run resume."""

    seconds: float
    seed: int
    checkpoint: Path | None = None


@contextmanager
def _without_denormals() -> Iterator[None]:
    # Gradients far from the organ underflow, which can triple the time of a step.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _soft_dice_loss(predicted: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    overlap = (predicted * wanted).sum()
    return 1 - (2 * overlap + 10) / ((predicted**2).sum() + (wanted**2).sum() + 10)


def crop_loss(logits: torch.Tensor, in_view: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Score the organ in the field of view, and its parts inside it where they are drawn.

    Logits and targets have their channels first.
    """
    organ = targets[0] * in_view
    loss = 2 * functional.binary_cross_entropy_with_logits(logits[0], organ, in_view)
    loss = loss + _soft_dice_loss(logits[0].sigmoid() * in_view, organ)
    if len(targets) > 1:
        parts = targets[1:] * in_view
        log_shares = logits[1 : len(targets)].log_softmax(0)
        loss = loss - 0.7 * (parts * log_shares).sum() / (organ.sum() + 100)
        for share, part in zip(log_shares.exp(), parts, strict=True):
            loss = loss + 0.7 / len(parts) * _soft_dice_loss(share * organ, part)
    return loss


def _chances(examples: Sequence[Example]) -> Float32:
    """Give cases that have the parts drawn at least half of the crops."""
    complete = np.array([len(example.targets) > 1 for example in examples])
    boost = max(1.0, (~complete).sum() / max(1, complete.sum()))
    weights = np.where(complete, boost, 1.0)
    return weights / weights.sum()


def _new_module(plans: Sequence[RegionPlan], outputs: int) -> TorchNetwork:
    spacing = np.median([plan.spacing() for plan in plans], axis=0)
    shape = np.mean([plan.shape for plan in plans], axis=0)
    return TorchNetwork(design_layers(spacing, shape, outputs), len(plans))


def _optimisers(module: TorchNetwork) -> list[torch.optim.Optimizer]:
    hidden = [step.weight for step in module.steps[1:-1]]
    others = [p for p in module.parameters() if not any(p is weight for weight in hidden)]
    return [
        torch.optim.Muon(hidden, weight_decay=0.03, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0.0, betas=(0.9, 0.99)),
    ]


def _learning_rate(done: float, fine_tuning: bool) -> float:
    if fine_tuning:
        return 4e-4 * min(done / 0.05 + 0.01, 1 - done)
    return 5e-3 * min(done / 0.02 + 0.05, 1 - done) * (0.5 if done > _FREEZE_AT else 1.0)


def train_network(
    cases: Sequence[Case],
    anatomy: Anatomy,
    plans: Sequence[RegionPlan],
    modality: str,
    schedule: Schedule,
    progress: Progress,
    start: Network | None = None,
) -> Network:
    """Train a new network, or fine-tune start. A GPU is used when there is one."""
    keep_freed_memory()
    torch.manual_seed(schedule.seed)
    torch.set_num_threads(thread_count())
    device = "cuda" if torch.cuda.is_available() else "cpu"
    quick_bfloat = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    dtype = torch.bfloat16 if quick_bfloat else torch.float32
    families = [anatomy.family(organ) for organ in anatomy.organs]
    outputs = max(map(len, families))
    module = (TorchNetwork.imported(start) if start else _new_module(plans, outputs)).to(device)
    optimisers = _optimisers(module)
    stateful: list[Any] = [module, *optimisers]
    done, step = 0.0, 0
    if schedule.checkpoint and schedule.checkpoint.exists():
        done, step, states = torch.load(schedule.checkpoint, device, weights_only=True)
        for holder, state in zip(stateful, states, strict=True):
            holder.load_state_dict(state)
    if done >= 1:
        return module.exported()

    saved = clock = time.monotonic()
    examples = [
        [make_example(case, family, plan) for case in cases if family[0] in case.masks]
        for family, plan in zip(families, plans, strict=True)
    ]
    taught = [organ for organ, drawn in enumerate(examples) if drawn]

    def learn_from_batch(organ: int, rng: np.random.Generator) -> None:
        plan, pool = plans[organ], examples[organ]
        size = int(np.clip(_BATCH_VOXELS / np.prod(patch_shape(plan)), 2, 4))
        picks = zip(rng.choice(len(pool), size, p=_chances(pool)), rng.spawn(size), strict=True)
        crops = list(each(lambda pick: random_crop(pool[pick[0]], plan, modality, pick[1]), picks))
        inputs = torch.from_numpy(np.stack([channels for channels, _ in crops])).to(device)
        # In a short run the statistics must keep up with weights that are still moving fast.
        momentum = max(0.03, 8 / (step / len(taught) + 8)) * (start is None and done < _FREEZE_AT)
        logits = module(inputs.to(dtype), organ, momentum)
        logits = logits[..., : len(families[organ])].movedim(-1, 1).contiguous().float()
        losses = [
            crop_loss(logit, channels[..., 3], torch.from_numpy(np.stack(targets)).to(device))
            for logit, channels, (_, targets) in zip(logits, inputs, crops, strict=True)
        ]
        torch.stack(losses).mean().backward()  # type: ignore[no-untyped-call]

    def save() -> None:
        if schedule.checkpoint:
            with written_whole(schedule.checkpoint) as draft:
                torch.save((done, step, [holder.state_dict() for holder in stateful]), draft)

    while done < 1:
        try:
            progress(done, "Training the network")
        except Cancelled:
            save()
            raise
        with _without_denormals():
            rng = np.random.default_rng([schedule.seed, step])
            learn_from_batch(taught[step % len(taught)], rng)
        if not torch.nn.utils.clip_grad_norm_(module.parameters(), 2.0).isfinite():
            # One overflow must not cost the whole run.
            module.zero_grad()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _learning_rate(done, start is not None)
            optimiser.step()
            optimiser.zero_grad()
        now = time.monotonic()
        done, step, clock = done + (now - clock) / schedule.seconds, step + 1, now
        if done >= 1 or now - saved > _CHECKPOINT_SECONDS:
            saved = now
            save()
    return module.exported()
