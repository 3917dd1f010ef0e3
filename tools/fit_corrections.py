"""Fits the perceptron that spreads corrections, to simulated readers of real scans.

Each round corrects with the weights as they stand, since a correction depends on those before it.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import SimpleITK as sitk
import torch

import MultiOrganSegLib as mos
from benchmarks.corrections import Trial, trials
from benchmarks.splits import HEADNECK, PROSTATE
from MultiOrganSegLib._util.arrays import sigmoid
from MultiOrganSegLib.imaging.masks import occupancy, placed, tight
from MultiOrganSegLib.imaging.resample import smooth_noise, smoothed
from MultiOrganSegLib.imaging.volume import view_of
from MultiOrganSegLib.pipeline.corrections import spread, steer
from MultiOrganSegLib.pipeline.corrections.features import Surroundings, candidates
from MultiOrganSegLib.training.simulated_reader import (
    corrected_dice,
    errors,
    worst_click,
    worst_slice,
)

_VOXELS_PER_CORRECTION = 350
_WIDTHS = (96, 48)
_NECKS, _ORGAN_ODDS = 12, 0.4
"""These give about a fifth of the examples, so that no one kind of organ sets the rule."""
_BATCH, _EPOCHS = 2048, 6


def degraded(image: sitk.Image, rng: np.random.Generator) -> sitk.Image:
    """Add blur, noise, a bias field and a motion ghost, at one random strength."""
    volume, strength = view_of(image), rng.uniform(0.2, 1)
    values = smoothed(volume, 2.5 * strength * rng.random(3)).array
    values = values + strength * rng.random() * np.roll(values, int(12 / volume.grid.spacing[1]), 1)
    values *= np.exp(0.5 * strength * smooth_noise(volume.grid, 60, rng))
    noise = smooth_noise(volume.grid, 4, rng) * 0.4 * strength * np.median(values)
    return volume.with_array(np.abs(values + noise)).to_image()


def stroke(rng: np.random.Generator, name, mask, reference, scan) -> mos.Drawing:
    """Paint over the worst error, within one slice and the reach of a brush."""
    click, wrong = worst_click(name, mask, reference, scan), errors(mask, reference)
    offsets = wrong.grid.points() - scan.from_lps(click.point)
    in_slice = np.abs(offsets[..., scan.slice_axis]) < scan.spacing[scan.slice_axis] / 2
    brush = in_slice & (np.linalg.norm(offsets, axis=-1) < rng.uniform(2, 10))
    alike = placed(reference, wrong.grid) == click.inside
    return mos.Drawing(name, reference, tight(wrong.with_array(brush & alike & wrong.array)))


def any_click(rng: np.random.Generator, name, mask, reference, scan) -> mos.Click:
    """Click any wrong voxel, more often in a thick error: people do not always find the worst."""
    wrong = errors(mask, reference)
    odds = (smoothed(wrong, 2.0).array ** 3 * wrong.array).astype(float).ravel()
    index = np.unravel_index(rng.choice(odds.size, p=odds / odds.sum()), wrong.grid.shape)
    point = scan.to_lps(wrong.grid.point_at(np.array(index)))
    return mos.Click(name, point, bool(placed(reference, wrong.grid)[index]))


def by_second_reader(trial: Trial, labels: Path) -> Iterator[Trial]:
    segmenter, first, _ = trial
    if (path := labels.parent.with_name("labels_reader2") / labels.name).exists():
        yield segmenter, first, mos.read_reference(path, segmenter.scan, segmenter.model)


def training_trials(rng: np.random.Generator) -> Iterator[Trial]:
    """A model errs too little on its own scans, so its answers are also made worse."""
    for study in (PROSTATE, HEADNECK):
        model, unseen = study.hold_out()
        seen = [index for index in range(len(study.cohort.entries)) if index not in unseen]
        seen = seen[:_NECKS] if study is HEADNECK else seen
        for index, trial in zip(seen, trials(study, model, seen), strict=True):
            yield trial
            yield from by_second_reader(trial, study.cohort.entries[index].label)
        yield from trials(study, model, seen[::4], "landmarks")
        for index in seen if study is PROSTATE else ():
            scan = degraded(study.cohort.entries[index].read_scan().image, rng)
            segmenter = mos.Segmenter(scan, model)
            yield segmenter, segmenter.run(force=True), study.cohort.surveys[index].masks


def examples(trial: Trial, rng: np.random.Generator) -> list[np.ndarray]:
    """Return features, with the right answer as a last row, for many corrections of one scan."""
    (segmenter, first, masks), found = trial, []
    anatomy = segmenter.model.anatomy

    def recording(name: str, near: Surroundings, opinions: list[np.ndarray]) -> np.ndarray:
        reached, grid = candidates(near), near.logits.grid
        organ, own = (occupancy(masks[n], grid).array for n in (anatomy.organ_of(name), name))
        truth = (own / np.maximum(organ, 0.01) if near.is_part else organ)[reached.voxels]
        # Mostly where the answer is open: near the correction, and not far outside.
        odds = np.exp(-0.7 * reached.distance) * (
            sigmoid(near.logits.array[reached.voxels] / 4) + 0.04
        )
        odds = (odds * (organ[reached.voxels] > 0.5 if near.is_part else 1)).astype(float)
        if odds.sum() > 0:
            count = min(_VOXELS_PER_CORRECTION, np.count_nonzero(odds))
            chosen = rng.choice(len(odds), count, p=odds / odds.sum())
            answers = np.clip(1 - truth if near.removes else truth, 0, 1)
            found.append(
                np.vstack([reached.features[:, chosen], answers[chosen]]).astype(np.float16)
            )
        return spread.rise(near, opinions)

    others = [partial(reader, rng) for reader in (stroke, any_click, any_click)]
    others.append(partial(worst_slice, axis=int(rng.integers(1, 3))))
    names = [name for name in masks if first.findings[name].status != "absent"]
    many = len(anatomy.organs) > 1
    for name in (name for name in names if not many or rng.random() < _ORGAN_ODDS):
        with patch.object(steer, "rise", partial(recording, name)):
            for reader, count in ((worst_click, 9), (worst_slice, 2), (rng.choice(others), 2)):
                list(corrected_dice(segmenter, first, name, masks[name], reader, count))
    return found


def fitted(table: np.ndarray) -> list[np.ndarray]:
    """Return each layer's weights and biases, for features as they come."""
    torch.manual_seed(0)
    features, answers = torch.tensor(table[:-1].T).float(), torch.tensor(table[-1]).float()
    mean, deviation = features.mean(0), features.std(0) + 1e-3
    features = (features - mean) / deviation
    sizes = (features.shape[1], *_WIDTHS, 1)
    layers = [torch.nn.Linear(*pair) for pair in pairwise(sizes)]
    network = torch.nn.Sequential(*[m for layer in layers for m in (layer, torch.nn.ReLU())][:-1])
    batches = [b for _ in range(_EPOCHS) for b in torch.randperm(len(answers)).split(_BATCH)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=len(batches))
    for batch in batches:
        # Noise keeps it from telling the few scans apart by their features.
        logits = network(features[batch] + 0.1 * torch.randn(len(batch), sizes[0]))[:, 0]
        torch.nn.functional.binary_cross_entropy_with_logits(logits, answers[batch]).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    with torch.no_grad():
        layers[0].weight /= deviation
        layers[0].bias -= layers[0].weight @ mean
        return [torch.column_stack([one.weight, one.bias]).numpy() for one in layers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    rounds, rng, found = parser.parse_args().rounds, np.random.default_rng(0), []
    runs = list(training_trials(rng))
    for _ in range(rounds):
        found += [table for trial in runs for table in examples(trial, rng)]
        np.savez(spread.WEIGHTS_FILE, *fitted(np.hstack(found)))
        spread.perceptron.cache_clear()


if __name__ == "__main__":
    main()
