"""Whether the zones hold where a made-up tumour darkens the peripheral zone of an unseen scan."""

from collections.abc import Iterator, Sequence

import numpy as np

import MultiOrganSegLib as mos
from MultiOrganSegLib.imaging.masks import placed
from MultiOrganSegLib.imaging.volume import view_of

from .splits import PROSTATE

_RADIUS_MM, _PATCHES = 12, 4
_DARKNESS = 0.7
"""A patch's mean, as a share of the central gland's median. Training paints its own otherwise."""


def dark_patches(model: mos.Model, tests: Sequence[int]) -> Iterator[list[float]]:
    """Yield each patch's share in the zone as scanned, in it once darkened, and in the gland."""
    rng = np.random.default_rng(0)
    for index in tests:
        masks = PROSTATE.cohort.surveys[index].masks
        scan, zone = (
            view_of(PROSTATE.cohort.entries[index].read_scan().image),
            masks["peripheral_zone"],
        )
        level = _DARKNESS * np.median(scan.array[placed(masks["central_gland"], scan.grid)])
        points, before = zone.grid.points(), mos.segment(scan.to_image(), model, force=True)
        for centre in rng.choice(points[zone.array], _PATCHES):
            near = np.linalg.norm(points - centre, axis=-1) < _RADIUS_MM
            patch, values = (
                placed(zone.with_array(zone.array & near), scan.grid),
                scan.array.astype(np.float32),
            )
            values[patch] *= level / values[patch].mean()
            after = mos.segment(scan.with_array(values).to_image(), model, force=True)
            found = [
                (before, "peripheral_zone"),
                (after, "peripheral_zone"),
                (after, "prostate"),
            ]
            yield [placed(r.findings[n].mask, scan.grid)[patch].mean() for r, n in found]


def main() -> None:
    shares = [one for trial in PROSTATE.trials() for one in dark_patches(*trial)]
    clean, dark, gland = np.mean(shares, axis=0)
    print(
        f"Of {len(shares)} patches, {clean:.0%} is in the peripheral zone as scanned. "
        f"Darkened, {dark:.0%} is, and {gland:.0%} is in the gland"
    )


if __name__ == "__main__":
    main()
