"""Which networks are run for an organ, and from which side."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._util.arrays import Float32
from .layers import Network
from .regions import RegionPlan
from .runtime.inference import Runner

type View = tuple[Network, int, int]
"""A network, the organ that it is run for, and the direction along x in which it looks."""


@dataclass(frozen=True, eq=False)
class Task:
    """The networks, as set up for one organ."""

    networks: tuple[Network, ...]
    plan: RegionPlan
    sides: list[tuple[int, int]]
    """The organ's index and the direction along x: as scanned, then as any test-time flip."""
    outputs: int
    standardise: bool
    both_sides: bool = True
    second_grid: bool = True
    """Whether a 3D network with no slice network beside it also looks on a coarser grid."""

    def views(self, coarse: bool, known: bool) -> list[View]:
        """Return the views of the 3D networks.

        Networks share out the plain and the mirrored view, so a second one costs no more time.
        On the coarse grid they change places.
        """
        networks, sides = [one for one in self.networks if not one.sliced], self.sides
        # With the outline given, one view is enough beside a slice network's.
        least = len(sides) if self.both_sides else 1
        count = 1 if known and self.slice_views else max(least, len(networks))
        return [
            (networks[(view + coarse) % len(networks)], *sides[view % len(sides)])
            for view in range(count)
        ]

    @property
    def slice_views(self) -> list[View]:
        """One for each slice network: a second side adds next to nothing."""
        return [(network, *self.sides[-1]) for network in self.networks if network.sliced]


def predict(views: list[View], channels: Callable[[int], Float32], outputs: int) -> Float32:
    """Return each view's logits, given the input for a direction along x."""
    runner = Runner()
    logits = [
        runner.logits(network, channels(direction), organ, outputs)[:, :, ::direction]
        for network, organ, direction in views
    ]
    return np.ascontiguousarray(np.moveaxis(np.stack(logits), -1, 1))
