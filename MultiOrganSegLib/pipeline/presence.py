"""Tells, from landmark and boundary scores, which organs are in the field of view."""

from collections.abc import Sequence

from ..imaging.masks import occupancy
from ..parallel import each
from .confidence import evidence_ratios
from .organs import OrganFit

_WHOLE = 0.9
"""An organ with this share of its surface in view is not cut by the scan's edge."""


def _weight(fit: OrganFit) -> float:
    """Return how strong an organ's claim is; 0 if it has none."""
    if fit.located is None or fit.known:
        return 2.0
    in_view = fit.located.outline.share_in_view
    if in_view < 0.1 or fit.rough_mask.array.size == 0:
        return 0.0
    support, boundary, _ = evidence_ratios(fit)
    credible = support * boundary > 0.08
    if in_view < _WHOLE:
        # The less of an organ shows, the better its boundary must look: anything fits a sliver.
        credible = support > 0.35 and boundary > 1 - 0.9 * in_view
    return float(support * boundary * in_view**2) * credible


def _covered_share(fit: OrganFit, rival: OrganFit) -> float:
    mask = fit.rough_mask
    return float(occupancy(rival.rough_mask, mask.grid).array[mask.array].mean())


def present_organs(fits: Sequence[OrganFit]) -> list[OrganFit]:
    """Drop organs without evidence, and cut ones that only echo a neighbour with more."""
    weights = list(each(_weight, fits))

    def echoes(fit: OrganFit, weight: float) -> bool:
        if fit.located is None or fit.known or fit.located.outline.share_in_view >= _WHOLE:
            return False
        stronger = (rival for rival, other in zip(fits, weights, strict=True) if other > weight)
        return any(_covered_share(fit, rival) > 0.5 for rival in stronger)

    return [fit for fit, w in zip(fits, weights, strict=True) if w > 0 and not echoes(fit, w)]
