"""The actor-critic: an encoder and memory, then separate dense towers for actions and values.

The critic shares the actor's encoder, unless it reads other parts of the observation.
"""

import hashlib
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icm.config.settings import EstimatorSettings, PolicySettings
from icm.config.streams import Stream
from icm.envs.spaces.spaces import Spaces
from icm.errors import InputError
from icm.nets.bits import Bits
from icm.nets.dense import MLP, Features, seeded_torch
from icm.nets.distributions import ActionDistribution
from icm.nets.encoders import Encoder, build_encoder, hidden_sizes
from icm.nets.estimator import Estimator
from icm.nets.loops import break_loops, history_size
from icm.nets.memory import Memory
from icm.nets.normalizer import ObservationNormalizer
from icm.nets.reluctance import ReluctantActor, tried_columns
from icm.nets.views import View, columns_of
from icm.rollout.storage import Observations
from icm.system.seeding import stream_seed

ACTOR_GAIN = 0.01  # it starts almost uniform


class Policy(nn.Module):
    """Takes raw observations. `state` is the memory before the step, [rows, state_size]; zeros at a start."""

    wants_cuda_graphs = False

    def __init__(
        self,
        spaces: Spaces,
        own: PolicySettings,
        estimator: EstimatorSettings,
        streams: list[Stream],
        normalize_obs: bool,
        seed: int,
    ) -> None:
        super().__init__()
        if (dtype := torch.get_default_dtype()) != torch.float32:
            raise InputError(f"icm works in float32, but torch's default dtype has been set to {dtype}. Set it back.")
        self.spaces, self.streams = spaces, streams
        self.sequence_length = own.sequence_length
        self._repeat_is_set = own.action_repeat != "auto"
        self.action_repeat = 1 if own.action_repeat == "auto" else own.action_repeat  # those who play do the holding
        self.noise_correlation = 0.0  # from one decision to the next, when it plays as a follower
        self.breaks_loops = False  # only the judge's choice may
        self.marked: dict[str, list[int]] = {}  # by part, the columns that tell a repeat. Empty: all that it reads
        whole, estimating = spaces.observations, bool(estimator.keys)
        self.normalizer = ObservationNormalizer(whole, normalize_obs)
        self.distribution = ActionDistribution(spaces.actions, own.log_std, own.distribution)
        self.actor_view = View(whole, own.actor_keys, "policy.actor_keys")
        self.critic_view = View(whole, own.critic_keys, "policy.critic_keys")
        # With an estimator, the past reaches the actor through that alone.
        self.tower_view = View(self.actor_view.layout, (), "policy.actor_keys", newest=estimating)
        shared = not estimating and self.critic_view.layout.kinds == self.actor_view.layout.kinds
        with seeded_torch(stream_seed(seed, "policy weights")):
            self.encoder = build_encoder(self.tower_view.layout, own)
            self.critic_encoder = None if shared else build_encoder(self.critic_view.layout, own)
            self.estimator = Estimator(whole, self.actor_view.layout, estimator, own) if estimating else None
            reads_bits = own.ram_bits and not own.encoder and self.actor_view.layout.ram_columns.any()
            self.bits = Bits(self.actor_view.layout) if reads_bits else None
            width = self.encoder.width.widened(sum(part.size for part in (self.estimator, self.bits) if part))
            self.memory = Memory(width, self.distribution.coder.size, own) if own.is_recurrent else None
            recalled = self.memory.size if self.memory else 0  # the towers see the present too, beside the past
            self.critic_width = (self.critic_encoder.width if self.critic_encoder else width).widened(recalled)
            outputs = self.distribution.num_outputs
            hidden = hidden_sizes(whole, own)
            activation = torch.relu if own.activation == "relu" else torch.tanh
            tried = tried_columns(self.tower_view.layout, outputs) if isinstance(self.encoder, Encoder) else None
            self.actor = (
                ReluctantActor(width.widened(recalled), hidden, outputs, ACTOR_GAIN, tried)
                if tried
                else MLP(width.widened(recalled), hidden, outputs, activation, ACTOR_GAIN)
            )
            self.critic = MLP(self.critic_width, hidden, len(self.streams), torch.tanh)
        self.state_size = self.memory.state_size if self.memory else 0
        self.eval()

    def features(self, obs: Observations, state: Tensor, lengths: list[int] | None = None) -> tuple[Features, Features]:
        """What the actor and the critic read, from whole observations.

        With `lengths`, rows form sequences, and gradients flow back through the memory along them.
        """
        raw, obs = obs, self.normalizer(obs)
        actors = self._encoded(self.actor_view.forward(obs))
        if self.bits:
            actors = actors.joined(self.bits.forward(self.actor_view.forward(raw)))
        critics = self.critic_encoder(self.critic_view(obs)) if self.critic_encoder else actors
        if self.memory is None:
            return actors, critics
        recalled = self.memory.unroll(actors, state, lengths) if lengths else self.memory.step(actors, state)[0]
        actors = actors.joined(recalled)
        return actors, critics.joined(recalled) if self.critic_encoder else actors

    def first_state(self, rows: int, breaks_loops: bool = False) -> Tensor:
        """For `act`, as an episode starts: the memory, and after it the history by which any loops are broken."""
        history = history_size(self.distribution.coder) if breaks_loops or self.breaks_loops else 0
        return torch.zeros(rows, self.state_size + history, device=self.device)

    def act(
        self, obs: Observations, state: Tensor, allowed: Tensor | None, noise: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The action rows, the actor's outputs, and the next state. Without `noise`, the deterministic action.

        `obs` holds only what `actor_view` keeps, so nothing else can reach an action.
        """
        if state.shape[1] == self.state_size:
            return self.decide(*self.perceive(obs, state), allowed, noise)
        present, history = self.present(obs), state[:, self.state_size :]
        features, recalled = self._with_past(present, state[:, : self.state_size])
        actions, outputs, _ = self.decide(features, recalled, allowed, noise)
        if noise is None:
            log_probs = self.distribution.coder.log_probabilities(outputs, allowed)
            choices, history = break_loops(self.marks(obs, present), log_probs, history)
            actions = torch.cat([choices, actions[:, choices.shape[1] :]], dim=1)
        return actions, outputs, torch.cat([self._with_action(recalled, actions), history], dim=1)

    def perceive(self, obs: Observations, state: Tensor) -> tuple[Features, Tensor]:
        """The first half of `act`: what the actor's tower reads, and the recurrent part of the next state."""
        return self._with_past(self.present(obs), state)

    def present(self, obs: Observations) -> Features:
        """What the actor reads of this observation alone."""
        view = self.actor_view
        features = self._encoded(self.normalizer.forward(obs, None if view.is_whole else view.vector))
        return features.joined(self.bits.forward(obs)) if self.bits else features

    def marks(self, obs: Observations, present: Features) -> Features:
        """What tells this observation from another, when loops are broken."""
        if not self.marked:
            return present
        amounts, codes = (torch.tensor(self.marked[name], device=self.device).long() for name in ("vector", "codes"))
        hot = columns_of(obs["codes"], codes).long() + 64 * codes if self.marked["codes"] else None
        return Features(present.dense.index_select(1, amounts) if len(amounts) else present.dense[:, :0], hot)

    def _with_past(self, features: Features, state: Tensor) -> tuple[Features, Tensor]:
        if self.memory is None:
            return features, state
        recalled, state = self.memory.step(features, state)
        return features.joined(recalled), state

    def decide(
        self, features: Features, state: Tensor, allowed: Tensor | None, noise: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        outputs = ranked = self.actor.forward(*features)
        if noise is None and isinstance(self.actor, ReluctantActor):  # sampling escapes a circle by chance as well
            ranked = outputs - self.actor.reluctance(features.dense)
        actions = self.distribution.choose(ranked, allowed, noise)
        return actions, outputs, self._with_action(state, actions)

    @torch.no_grad()
    def states_along(self, obs: dict[str, np.ndarray], actions: np.ndarray) -> Tensor:
        """The state before each of an episode's first steps, and after the last."""
        states = torch.zeros(len(actions) + 1, self.state_size, device=self.device)
        for step in range(len(actions) if self.memory else 0):
            row = {name: torch.from_numpy(part[step : step + 1]).to(self.device) for name, part in obs.items()}
            _, state = self.perceive(self.actor_view(row), states[step : step + 1])
            states[step + 1] = self._with_action(state, torch.from_numpy(actions[step : step + 1]).to(self.device))
        return states

    def _with_action(self, state: Tensor, actions: Tensor) -> Tensor:
        if self.memory and self.memory.action_size:
            return torch.cat([state, self.distribution.coder.encode(actions)], dim=1)
        return state

    def _encoded(self, obs: Observations) -> Features:
        if self.estimator is None:
            return self.encoder.forward(obs)
        with torch.no_grad():  # PPO's losses do not train the estimator
            estimate = torch.cat(self.estimator.forward(obs), dim=1)
        return self.encoder.forward(self.tower_view.forward(obs)).joined(estimate)

    @property
    def device(self) -> torch.device:
        return self.distribution.log_std.device

    @property
    def reads_plain_columns(self) -> bool:
        """Whether the actor's dense input begins with the whole vector, and no picture follows."""
        is_whole = self.actor_view.is_whole and not (self.estimator or self.spaces.observations.images)
        return is_whole and isinstance(self.encoder, Encoder)

    @property
    def fits_cuda_graph(self) -> bool:
        """The user's encoder may do anything, grids have never been recorded, and a Beta is sampled on the host."""
        fits = isinstance(self.encoder, Encoder) and not (self.encoder.grids or self.distribution.is_beta)
        return fits and self.wants_cuda_graphs and self.device.type == "cuda"

    def get_extra_state(self) -> dict[str, Any]:
        return {
            "action_repeat": self.action_repeat,
            "noise_correlation": self.noise_correlation,
            "breaks_loops": self.breaks_loops,
            "marked": self.marked,
            "relative_goal": self.normalizer.relative_goal,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.normalizer.relative_goal = state["relative_goal"]
        self.noise_correlation = state["noise_correlation"]
        self.breaks_loops, self.marked = state["breaks_loops"], state["marked"]
        if not self._repeat_is_set:
            self.action_repeat = state["action_repeat"]

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for tensor in self.state_dict().values():
            if isinstance(tensor, Tensor):
                digest.update(tensor.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()
