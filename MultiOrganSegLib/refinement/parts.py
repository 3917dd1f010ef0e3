"""Turns the network's answer into logits for an organ's parts."""

import numpy as np

from ..arrays import Array, Bool, Float32
from ..imaging.resample import regrid
from ..imaging.volume import Volume
from .refine import Refined

_BLUR = 0.025
"""In organ diameters: enough to take noise and texture out of the brightness."""
_BRIGHTNESS_WEIGHT, _MOST_DOUBT = 0.8, 3.0
_RARITY_WEIGHT = 0.45


def shares(logits: Array) -> Array:
    """Return each part's probability, from logits with the parts first."""
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)


def with_brightness(logits: Float32, image: Float32, inside: Bool) -> Float32:
    """Lower each part's logits where the image is unlike that part's mean in this scan.

    The network learns to distrust contrast, which varies from scan to scan. Within one scan
    it is good evidence, once the network has said roughly where each part is.
    """
    if not inside.any():
        return logits
    values, weights = image[inside], shares(logits[:, inside]) + 1e-6
    means = weights @ values / weights.sum(axis=1)
    variance = np.average((values - means[:, None]) ** 2, weights=weights) + 1e-6
    doubts = (image - means[:, None, None, None]) ** 2 / (2 * variance)
    return logits - _BRIGHTNESS_WEIGHT * np.minimum(doubts - doubts.min(axis=0), _MOST_DOUBT)


def part_logits(refined: Refined, image: Volume, size_mm: float, usual_shares: Array) -> Float32:
    """Return the parts' logits on the refined grid, parts first."""
    # Dice is best when a small part wins at a little short of even odds.
    offsets = -_RARITY_WEIGHT * np.log(usual_shares, dtype=np.float32)
    logits = refined.logits[:, 1:].mean(axis=0) + offsets[:, None, None, None]
    brightness = regrid(image, refined.grid, _BLUR * size_mm).array
    return with_brightness(logits, brightness, refined.mean(0).array > 0)
