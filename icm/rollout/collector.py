"""From the environments into the storage. The seams for actors and for guests are here."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch
from torch import Tensor

from icm.envs.spaces.observations import Packed
from icm.envs.stepping.copies import Envs
from icm.envs.stepping.episodes import Note, without_replay
from icm.envs.stepping.routes import Ending, Route, Trace
from icm.errors import EnvError
from icm.rollout.batch_course import BatchCourse
from icm.rollout.course import Course, Decide
from icm.rollout.holding import hold, nothing_held
from icm.rollout.rollout import Rollout
from icm.rollout.storage import RolloutStorage
from icm.rollout.updates import Episode
from icm.system.frames import Pictures
from icm.system.seeding import stream_seed

if TYPE_CHECKING:
    from icm.nets.policy import Policy

Act = Callable[..., None]  # from a step and, where they take turns, a half of the copies

log = logging.getLogger(__name__)


class Actor(Protocol):
    policy: "Policy"

    def begin(self, rng: np.random.Generator) -> Act:
        """For one rollout: a function that reads slot t of the storage, and writes step t's action."""

    def finish(self) -> None:
        """Write whatever is cheaper to work out for the whole rollout at once."""

    def values(self) -> Tensor | None:
        """The value of each row of the rollout, if acting has left them cheap to work out."""

    def episode(self, rng: np.random.Generator | None = None, breaks_loops: bool = False) -> Decide:
        """For one episode outside of the rollout: each action in turn. Without `rng`, the likeliest."""


class Guest(Protocol):
    """Borrows an environment between two of the policy's episodes."""

    def take_turn(self, finished: Ending, course: Course) -> Route | None:
        """It may take steps of its own on the `course`, the environment that has just `finished`. They count.

        If it returns a route, the policy's next episode is practice, and begins where that ends.
        """

    def keep(self, trace: Trace) -> None:
        """It is shown every step that is taken on a course."""


def _writable(part: Tensor) -> Any:
    return part.numpy() if isinstance(part, Tensor) and part.is_cpu else part


class Collector:
    """Writes through NumPy views of the storage, since a tensor operation costs as much as a small env's step."""

    def __init__(self, envs: Envs, storage: RolloutStorage, actor: Actor, seed: int, total_steps: int) -> None:
        self.envs, self.storage, self.actor = envs, storage, actor
        self.guest: Guest | None = None
        # On the CPU, acting would only take a core from the half that steps.
        self.takes_turns = bool(envs.halves) and actor.policy.device.type != "cpu"
        self._seed, fields = seed, storage.fields
        self._obs = {name: _writable(part) for name, part in fields.obs.items()}
        self._masks, self._allowed = fields.masks.numpy(), fields.allowed.numpy()
        self._truncated, self._memory = fields.truncated.numpy(), fields.memory.numpy()
        self._endings: dict[int, Ending] = {}
        self._lent_before: dict[int, int] = {}
        self._lent_steps = 0
        self._guest_episodes: list[tuple[Episode, Ending]] = []
        self._approaches: dict[int, Trace] = {}
        self._practising: set[int] = set()
        self._open_bonus = np.zeros(storage.num_envs)
        self._held = nothing_held(envs.spaces.actions, storage.num_envs)
        self.saw_action_masks = False
        self.axes = envs.call_one(0, "coordinates")
        self.step = envs.probe_steps  # brought up to date after each rollout
        self.total_steps = total_steps
        components = envs.settings.reward_weights
        self._rewards = fields.extrinsic.numpy()[..., slice(len(components)) if components else 0]

    def lend_to(self, guest: Guest) -> None:
        self.guest = guest
        if self.envs.can_replay:
            self.envs.call("leave_starts_to_caller", True)

    def start(self) -> None:
        for obs, note in self.envs.call("start"):
            self._place(0, obs, note)
            self._begin_afresh(note.env)

    def _begin_afresh(self, env: int) -> None:
        self._masks[0, env] = self._open_bonus[env] = self.storage.fields.memory[0, env] = 0
        self._practising.discard(env)

    def collect(self, update: int) -> Rollout:
        self.storage.forget_old_frames()
        self._fill(self.storage.num_steps, self._rng(update))
        return self._rollout(self.storage.num_rows + self._lent_steps, self.actor.values())

    def _rng(self, update: int) -> np.random.Generator:
        return np.random.default_rng(stream_seed(self._seed, "actions", update))

    def _fill(self, num_steps: int, rng: np.random.Generator) -> None:
        storage, act = self.storage, self._holding(self.actor.begin(rng))
        self._endings, self._lent_before, self._lent_steps, self._guest_episodes = {}, {}, 0, []
        self._approaches = {}
        try:
            (self._step_in_turns if self.takes_turns else self._step_together)(num_steps, act)
        except EnvError as error:
            steps = self.step + (storage.step + 1) * storage.num_envs + self._lent_steps
            raise error.at(f"At step {steps}") from error.__cause__
        storage.step = num_steps
        self.actor.finish()

    def _step_together(self, num_steps: int, act: Act) -> None:
        storage, step_envs, own = self.storage, self.envs.step, self.envs.rows
        actions, rewards = storage.fields.action.numpy()[:, own], self._rewards[:, own]
        next_obs = self._next_obs(own)
        for step in range(num_steps):
            storage.step = step
            act(step)
            obs, rewards[step], notes = step_envs(actions[step])
            for name in obs:
                next_obs[name][step] = obs[name]
            if notes:
                self._take_notes(step, notes)

    def _step_in_turns(self, num_steps: int, act: Act) -> None:
        """While one half of the copies steps, the other's observations are stored and its actions are chosen."""
        storage, envs, actions = self.storage, self.envs, self.storage.fields.action.numpy()
        next_obs = [self._next_obs(copies) for copies in envs.halves]
        for step, (half, copies) in product(range(-1, num_steps), enumerate(envs.halves)):
            if step >= 0:
                storage.step = step
                obs, self._rewards[step, copies], notes = envs.receive(half)
                for name in obs:
                    next_obs[half][name][step] = obs[name]
                self._take_notes(step, notes)
            if step + 1 < num_steps:
                act(step + 1, copies)
                envs.send(half, actions[step + 1, copies])

    def _next_obs(self, copies: int | slice) -> dict[str, Any]:
        return {
            name: part.later_slots(copies) if isinstance(part, Pictures) else part[1:, copies]
            for name, part in self._obs.items()
        }

    def _holding(self, act: Act) -> Act:
        repeat, layout = self.actor.policy.action_repeat, self.envs.spaces.actions
        actions, was_held = self.storage.fields.action.numpy(), self.storage.fields.held.numpy()

        def act_or_hold(step: int, *half: slice) -> None:
            act(step, *half)
            rows: Any = (step, *half)
            held = self._held[half]
            held[:, :1] *= self._masks[rows]
            was_held[rows][:, 0] = ~hold(held, actions[rows], self._allowed[rows], layout, repeat)
            actions[rows] = held[:, 1:]

        return act if repeat == 1 else act_or_hold

    def _rollout(self, env_steps: int, values: Tensor | None) -> Rollout:
        storage = self.storage
        weight = torch.ones(storage.num_rows, 1)
        weight[[row for row, ending in self._endings.items() if not ending.shown]] = 0
        self.step += env_steps
        positions = self.envs.call("take_positions", storage.num_steps) if self.axes else ()
        steps, endings = storage.icm_tuple(), self._endings
        rollout = Rollout(storage.fields, *steps, weight, endings, env_steps, values, self._lent_before, positions)
        return replace(rollout, approaches=self._approaches, practising=frozenset(self._practising))

    @contextmanager
    def between_rollouts(self, overshoot: int = 0) -> Iterator[Course]:
        """Lends the first environment out, or all of a batch. Open episodes there are dropped, and new ones follow."""
        new = Course if self.envs.can_replay else BatchCourse
        course = new(self.envs, 0, self.step, self.total_steps + overshoot, self.guest.keep if self.guest else None)
        try:
            yield course
        except EnvError as error:
            raise error.at(f"At step {course.step}") from error.__cause__
        self.step += course.steps
        if not self.envs.can_replay:
            self.start()
            return
        self._place(0, *self.envs.call_one(0, "start"))
        self._begin_afresh(0)

    def finished_episodes(self, rollout: Rollout, first_step: int) -> list[tuple[Episode, Ending]]:
        """Those of the policy and of the guest, in order. Call it once, after the bonus has been added."""
        earned = self._open_bonus + rollout.fields.bonus.numpy()[..., 0].cumsum(0, np.float64)
        settled = np.zeros(self.storage.num_envs)
        episodes = []
        for row, ending in rollout.endings.items():
            step, env = divmod(row, self.storage.num_envs)
            bonus, settled[env] = float(earned[step, env] - settled[env]), earned[step, env]
            number = first_step + rollout.lent_steps.get(row, 0) + row + 1
            if not ending.practised:
                episodes.append((Episode.of(ending, number, env, bonus), ending))
        self._open_bonus = earned[-1] - settled
        return sorted(episodes + self._guest_episodes, key=lambda pair: pair[0].step)

    def state_dict(self) -> dict[str, Any]:
        return {
            "envs": self.envs.call("state_dict"),
            "masks": self.storage.fields.masks[0],
            "memory": self.storage.fields.memory[0],
            "held": self._held,
            "practising": sorted(self._practising),
            "open_bonus": self._open_bonus,
            "saw_action_masks": self.saw_action_masks,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.storage.fields.masks[0], self.storage.fields.memory[0] = state["masks"], state["memory"]
        self._open_bonus, self.saw_action_masks = state["open_bonus"], state["saw_action_masks"]
        self._held[:], self._practising = state["held"], set(state["practising"])
        is_hardware = self.envs.settings.cost == "hardware"
        restored = self.envs.call("restore", [*map(without_replay, state["envs"])] if is_hardware else state["envs"])
        for obs, note, exact in restored:
            self._place(0, obs, note)
            if not exact:
                self._begin_afresh(note.env)
        if is_hardware:
            log.warning("Nothing is replayed under env.cost=hardware, so a fresh episode starts.")
        elif any(env.get("too_long") for env in state["envs"]):
            log.warning("The open episode was too long to be kept for a replay, so a fresh episode starts instead.")
        elif not all(exact for _, _, exact in restored):
            log.warning("The open episode could not be replayed exactly, so a fresh episode starts instead.")

    def _place(self, slot: int, obs: Packed, note: Note) -> None:
        for name, part in obs.items():
            self._obs[name][slot, note.env] = torch.from_numpy(part) if torch.is_tensor(self._obs[name]) else part
        self._allowed[slot, note.env] = True if note.allowed is None else note.allowed
        self.saw_action_masks |= note.allowed is not None

    def _take_notes(self, step: int, notes: Sequence[Note]) -> None:
        for env, allowed, ending in notes:
            if allowed is not None:
                self._allowed[step + 1, env] = allowed
                self.saw_action_masks = True
            if ending is None:
                continue
            if env in self._practising:
                self._practising.remove(env)
                ending = ending._replace(practised=True)
            row, memory = step * self.storage.num_envs + env, self.storage.fields.memory
            self._masks[step + 1, env], self._truncated[step, env] = 0, ending.truncated
            self.storage.final_obs[row] = {name: torch.from_numpy(part) for name, part in ending.final_obs.items()}
            self._endings[row], self._lent_before[row] = ending, self._lent_steps
            if memory.shape[2]:
                self.storage.final_memory[row] = memory[step + 1, env].clone()
                memory[step + 1, env] = 0
            if self.guest and self.envs.can_replay:
                self._lend(self.guest, step, env, ending)

    def _lend(self, guest: Guest, step: int, env: int, finished: Ending) -> None:
        rows = self.storage.num_rows
        taken = step * self.storage.num_envs + env + 1
        now = self.step + self._lent_steps + taken
        course = Course(self.envs, env, now, self.total_steps - (rows - taken), guest.keep)
        try:
            if route := guest.take_turn(finished, course):
                approach = self._approaches[taken - 1] = course.approach(route)
                if not approach.ending:
                    self._practising.add(env)
        finally:
            self._lent_steps += course.steps
        self._guest_episodes += course.episodes
        if course.steps:
            self.envs.call_one(env, "forget_positions", course.steps)
        self._place(step + 1, *self.envs.call_one(env, "hand_over" if env in self._practising else "start"))
