"""The actor-critic: a shared encoder and memory, then separate dense towers for actions and values."""

import hashlib

import torch
from torch import Tensor, nn

from icm.config import Settings
from icm.envs.spaces import Spaces
from icm.errors import InputError
from icm.nets.dense import MLP, Features, Width, seeded_torch
from icm.nets.distributions import ActionDistribution
from icm.nets.encoders import build_encoder
from icm.nets.memory import Memory
from icm.nets.normalizer import ObservationNormalizer
from icm.seeding import stream_seed
from icm.storage import Observations
from icm.streams import reward_streams


class Policy(nn.Module):
    """Takes raw observations. `state` is the memory before the step, [rows, state_size]; zeros at a start."""

    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()
        if (dtype := torch.get_default_dtype()) != torch.float32:
            raise InputError(f"icm works in float32, but torch's default dtype has been set to {dtype}. Set it back.")
        self.spaces, self.streams = spaces, reward_streams(settings)
        self.normalizer = ObservationNormalizer(spaces.observations, settings.env.normalize_obs)
        self.distribution = ActionDistribution(spaces.actions, settings.policy.log_std)
        hidden, outputs = settings.policy.hidden, self.distribution.coder.size
        with seeded_torch(stream_seed(settings.seed, "policy weights")):
            self.encoder = build_encoder(spaces.observations, settings.policy)
            width = self.encoder.width
            self.memory = None if settings.policy.memory == "none" else Memory(width, outputs, settings.policy)
            if self.memory:  # the towers see the present too, so that the memory need only hold the past
                width = Width(width.dense + self.memory.size, width.one_hot)
            self.actor = MLP(width, hidden, outputs, torch.tanh, output_gain=0.01)  # starts almost uniform
            self.critic = MLP(width, hidden, len(self.streams), torch.tanh)
        self.state_size = self.memory.state_size if self.memory else 0
        self.eval()

    def features(self, obs: Observations, state: Tensor, lengths: list[int] | None = None) -> Features:
        """With `lengths`, rows form sequences, and gradients flow back through the memory along them."""
        features = self.encoder(self.normalizer(obs))
        if self.memory is None:
            return features
        recalled = self.memory.unroll(features, state, lengths) if lengths else self.memory.step(features, state)[0]
        return features.joined(recalled)

    def act(
        self, obs: Observations, state: Tensor, allowed: Tensor | None, noise: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The action rows, the actor's outputs, and the next state. Without `noise`, the likeliest action."""
        features = self.encoder.forward(self.normalizer.forward(obs))
        if self.memory:
            recalled, state = self.memory.step(features, state)
            features = features.joined(recalled)
        outputs = self.actor.forward(*features)
        actions = self.distribution.choose(outputs, allowed, noise)
        if self.memory and self.memory.action_size:
            state = torch.cat([state, self.distribution.coder.encode(actions)], dim=1)
        return actions, outputs, state

    @property
    def device(self) -> torch.device:
        return self.distribution.log_std.device

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for tensor in self.state_dict().values():
            if isinstance(tensor, Tensor):
                digest.update(tensor.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()
