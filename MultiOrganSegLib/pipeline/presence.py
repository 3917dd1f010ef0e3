"""Tells, from landmark and boundary scores, which organs are in the field of view."""

from collections.abc import Sequence

from ..imaging.masks import occupancy, volume_mm3
from ..parallel import each
from ..shapes.boundary import WHOLE_SHARE
from .confidence import agreement, evidence_ratios
from .organs import OrganFit


def _support(fit: OrganFit) -> float:
    """Return the first of the evidence ratios, without the cost of the others."""
    return fit.located.start.support / fit.model.usual_evidence[fit.index, 0] if fit.located else 1


def _weight(fit: OrganFit, largest: bool, best_support: float) -> float:
    """Return how strong an organ's claim is; 0 if it has none."""
    if fit.located is None or fit.known:
        return 2.0
    in_view = fit.located.outline.share_in_view
    if in_view < 0.1 or fit.rough_mask.array.size == 0:
        return 0.0
    support, boundary, ncc = evidence_ratios(fit)
    outshone = support < 0.45 * best_support
    if outshone and fit.located.expected_share < min(0.2, in_view / 2):
        # Far surer organs place it outside the scan. In CT, much else has a like boundary.
        return 0.0
    credible = support * boundary > 0.08
    if in_view < WHOLE_SHARE:
        # Anything fits a piece of an organ, so a cut one needs every kind of evidence.
        strength = support * boundary * ncc
        credible = strength > 0.175 and (support > 0.35 or in_view > 0.5)
        # A thin slab has few landmarks for any organ, so a very good likeness counts instead.
        credible |= boundary * ncc > 0.7 and not outshone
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
    best_support = max(map(_support, fits))
    weights = list(each(lambda fit: _weight(fit, fit is largest, best_support), fits))

    def echoes(fit: OrganFit, weight: float) -> bool:
        if fit.located is None or fit.known or fit.located.outline.share_in_view >= WHOLE_SHARE:
            return False
        stronger = (rival for rival, other in zip(fits, weights, strict=True) if other > weight)
        return any(_covered_share(fit, rival) > 0.5 for rival in stronger)

    return [fit for fit, w in zip(fits, weights, strict=True) if w > 0 and not echoes(fit, w)]
