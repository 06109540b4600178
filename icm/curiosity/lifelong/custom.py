"""The user's own bonus, named by its import path. docs/curiosity.md says what it gets."""

from typing import Any

import torch
from torch import Tensor, nn

from icm.config.secret_values import require_supplied
from icm.curiosity.inputs import Blueprint
from icm.curiosity.lifelong.bonus import Bonus
from icm.curiosity.transitions import Transitions
from icm.errors import InputError, one_line
from icm.nets.distributions import ActionCoder
from icm.nets.unpacking import Unpacker
from icm.system.imports import import_callable


class CustomBonus(Bonus):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        path = blueprint.settings.kind
        self.unpack, self.coder = Unpacker(blueprint.spaces.observations), ActionCoder(blueprint.spaces.actions)
        require_supplied(blueprint.settings.kwargs, "curiosity.kwargs")
        build = import_callable(path)
        blank = Transitions(self.unpack.blank, self.unpack.blank, torch.zeros(2, blueprint.spaces.actions.size))
        try:
            self.module = build(self.unpack.space, self.coder.size, **blueprint.settings.kwargs)
            with torch.no_grad():
                self.eval().score(blank)
        except Exception as error:
            raise InputError(
                f"curiosity.kind {path} failed with {one_line(error)}. It must be a torch module that is built from "
                "(observation_space, action_size, **kwargs), whose score(obs, next_obs, action) gives a number per row."
            ) from error
        learns = isinstance(self.module, nn.Module) and any(weight.requires_grad for weight in self.module.parameters())
        if not isinstance(self.module, nn.Module) or learns != hasattr(self.module, "loss"):
            raise InputError(f"curiosity.kind {path} must be a torch module, with a loss() if it has weights to train.")

    def score(self, transitions: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        return self.module.score(*self._arguments(transitions)).float().reshape(len(transitions.action)), {}

    def loss(self, transitions: Transitions) -> Tensor:
        return self.module.loss(*self._arguments(transitions))

    def _arguments(self, transitions: Transitions) -> tuple[Any, Any, Tensor]:
        return self.unpack(transitions.obs), self.unpack(transitions.next_obs), self.coder.encode(transitions.action)
