"""What the parts of curiosity are built from, and how observations reach them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from icm.config.settings import CuriositySettings, PolicySettings
from icm.curiosity.transitions import Transitions
from icm.envs.footprints import FOOTPRINTS
from icm.envs.spaces.observations import ObservationLayout
from icm.envs.spaces.spaces import Spaces
from icm.nets.chunks import row_chunks
from icm.nets.normalizer import ObservationNormalizer
from icm.nets.views import View
from icm.rollout.storage import Observations
from icm.system.nested import sent


class Blueprint(NamedTuple):
    spaces: Spaces
    settings: CuriositySettings
    # How images and categories are encoded. The standalone bonus has this default, and its saved weights fit it.
    encoder: PolicySettings = PolicySettings(fine_images=False)
    num_envs: int = 1
    device: torch.device = torch.device("cpu")
    compiled: bool = True  # whether kernels may train the models
    cuda_graphs: bool = False


def curious_keys(layout: ObservationLayout, settings: CuriositySettings) -> Sequence[str]:
    """A goal, footprints and readings are left out unless asked for: they would make familiar places look new."""
    roots = {name.partition(".")[0] for name in layout.kinds}
    left_out = {"desired_goal"} if {"observation", "achieved_goal", "desired_goal"} <= roots else set()
    left_out |= {FOOTPRINTS} & roots
    if settings.keys or not (left_out or layout.readings):
        return settings.keys
    return [leaf.name for leaf in layout.leaves if left_out.isdisjoint(leaf.path[:1])]


class Inputs:
    """From raw rows on the host to what the models read: the chosen keys, normalised, on their device."""

    def __init__(self, view: View, normalizer: ObservationNormalizer, device: torch.device) -> None:
        self.view, self._normalizer, self.device = view.to(device), normalizer, device
        self._noise: dict[str, torch.Tensor] = {}

    def hide(self, noise: Mapping[str, np.ndarray]) -> None:
        """From now on, what these masks cover is read as 0. Noise would make a known place look new."""
        self._noise = {name: sent(torch.from_numpy(mask), self.device) for name, mask in noise.items()}

    def of(self, obs: Observations, raw: bool = False) -> Observations:
        obs = sent(obs, self.device)
        obs = obs if raw else self._normalizer(obs)
        return self.view(obs | {name: obs[name].masked_fill(mask, 0) for name, mask in self._noise.items()})

    def __call__(self, batch: Transitions, raw: bool = False) -> Transitions:
        batch = sent(batch, self.device)
        return batch._replace(obs=self.of(batch.obs, raw), next_obs=self.of(batch.next_obs, raw))

    def chunks_of(self, transitions: Transitions) -> Iterator[slice]:
        return row_chunks(transitions.obs, self.device)
