"""Tells, from landmark and boundary scores, which organs are in the field of view."""

from collections.abc import Sequence

from ..imaging.masks import occupancy, volume_mm3
from ..parallel import each
from .confidence import agreement, evidence_ratios
from .organs import OrganFit

_WHOLE = 0.9
"""An organ with this share of its surface in view is not cut by the scan's edge."""


def _weight(fit: OrganFit, largest: bool) -> float:
    """Return how strong an organ's claim is; 0 if it has none."""
    if fit.located is None or fit.known:
        return 2.0
    in_view = fit.located.outline.share_in_view
    if in_view < 0.1 or fit.rough_mask.array.size == 0:
        return 0.0
    support, boundary, ncc = evidence_ratios(fit)
    credible = support * boundary > 0.08
    if in_view < _WHOLE:
        # Anything fits a piece of an organ, so a cut one needs every kind of evidence.
        strength = support * boundary * ncc
        credible = strength > 0.175 and (support > 0.35 or in_view > 0.5)
        if not credible and largest and strength > 0.08 and fit.fields.refined:
            # The network learned apart from Lay's method, and can vouch for it.
            credible = agreement(fit) > 0.6
    return float(support * boundary * in_view**2) * credible


def _covered_share(fit: OrganFit, rival: OrganFit) -> float:
    mask = fit.rough_mask
    return float(occupancy(rival.rough_mask, mask.grid).array[mask.array].mean())


def present_organs(fits: Sequence[OrganFit]) -> list[OrganFit]:
    """Drop organs without evidence, and cut ones that only echo a neighbour with more."""
    largest = max(fits, key=lambda fit: volume_mm3(fit.rough_mask))
    weights = list(each(lambda fit: _weight(fit, fit is largest), fits))

    def echoes(fit: OrganFit, weight: float) -> bool:
        if fit.located is None or fit.known or fit.located.outline.share_in_view >= _WHOLE:
            return False
        stronger = (rival for rival, other in zip(fits, weights, strict=True) if other > weight)
        return any(_covered_share(fit, rival) > 0.5 for rival in stronger)

    return [fit for fit, w in zip(fits, weights, strict=True) if w > 0 and not echoes(fit, w)]
