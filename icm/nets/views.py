"""The part of an observation that one network reads. The storage holds all of it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from icm.envs.spaces.observations import ObservationLayout
from icm.rollout.storage import Observations


def columns_of(rows: Tensor, columns: Tensor) -> Tensor:
    return rows.gather(1, columns.expand(rows.shape[0], -1))  # on bytes, `index_select` takes seven times as long


class View(nn.Module):
    """From rows packed by `whole` to rows packed by `layout`: the chosen leaves, in all frames or the newest.

    `setting` is where `keys` came from, for errors.
    """

    vector: Tensor
    codes: Tensor

    def __init__(self, whole: ObservationLayout, keys: Sequence[str], setting: str, newest: bool = False) -> None:
        super().__init__()
        self.layout = layout = whole.only(keys, setting, 1 if newest else whole.frames)
        self.is_whole = layout is whole
        self._channels = {leaf.part: leaf.image_shape[0] * layout.frames for leaf in layout.images}
        for part in ("vector", "codes"):
            width = whole.parts[part][0][0] if part in whole.parts else 0
            every = torch.arange(width).view(whole.frames, width // whole.frames)[-layout.frames :]
            kept = [leaf for leaf in whole.leaves if leaf.part == part and layout.kinds[leaf.name] != "ignore"]
            columns = torch.cat([every[:, :0], *(every[:, leaf.columns] for leaf in kept)], dim=1)
            self.register_buffer(part, (every if self.is_whole else columns).flatten(), persistent=False)

    def forward(self, obs: Observations) -> Observations:
        if self.is_whole:
            return obs
        listed = (("vector", self.vector), ("codes", self.codes))
        chosen = {part: columns_of(obs[part], columns.to(obs[part].device)) for part, columns in listed if len(columns)}
        return chosen | {part: obs[part][:, -channels:] for part, channels in self._channels.items()}
