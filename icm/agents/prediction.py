"""A policy on a batch of episodes, with all of its state in the caller's hands."""

import math
from typing import Any

import numpy as np
import torch

from icm.envs.spaces.batches import BadBatch, as_array, decode_actions, leading_axes, pack_observations, read_rows
from icm.envs.spaces.observations import Packed
from icm.envs.spaces.spaces import MASK_KEY, Spaces
from icm.nets.distributions import draw_noise
from icm.nets.policy import Policy
from icm.rollout.holding import hold, nothing_held

State = tuple[
    np.ndarray, ...
]  # the memory, any held action, what any readings recall, and each part of any stacked frames, by episode


@torch.no_grad()
def predict(
    policy: Policy, obs: Any, state: State | None, starts: Any, masks: Any, rng: np.random.Generator | None
) -> tuple[Any, State | None]:
    """Without `rng`, the likeliest actions."""
    layout, actions, device = policy.actor_view.layout, policy.spaces.actions, policy.device
    axes = leading_axes(layout, obs)[:1]
    if axes == (0,):
        raise BadBatch("the batch of observations is empty")
    newest, count = pack_observations(layout, obs, axes), math.prod(axes)
    memory, held, recalled, stacks = _carried_on(policy, newest, count, state, starts)
    if layout.readings:
        stacks, after = layout.readings.extend(np, stacks, recalled[0] if recalled else None)
        recalled = [after] * len(recalled)
    allowed = _allowed(policy.spaces, obs, masks, axes)
    rows, _, next_memory = policy.act(
        {name: torch.from_numpy(part).to(device) for name, part in stacks.items()},
        torch.from_numpy(memory).to(device),
        None if allowed is None else torch.from_numpy(allowed).to(device),
        None if rng is None else draw_noise(actions, (count,), rng).to(device),
    )
    taken = as_array(rows)
    for part in held:
        hold(part, taken, allowed, actions, policy.action_repeat)
        taken = part[:, 1:].copy()
    chosen = decode_actions(actions, taken) if axes else actions.decode(taken[0])
    frames = tuple(stacks.values()) if layout.frames > 1 else ()
    rest = *held, *(layout.readings.with_action(np, part, taken) for part in recalled), *frames
    return chosen, (as_array(next_memory), *rest) if memory.size or rest else None


def _carried_on(
    policy: Policy, newest: Packed, count: int, state: State | None, starts: Any
) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray], Packed]:
    """The memory before this step, what is held and recalled if anything is, and the frames."""
    frames = policy.spaces.observations.frames
    memory = as_array(policy.first_state(count))
    held = [nothing_held(policy.spaces.actions, count)] * (policy.action_repeat > 1)
    size = policy.spaces.observations.readings.state_size(policy.spaces.actions.size)
    recalled = [np.zeros((count, size), np.float32)] if size else []
    stacks = {name: np.concatenate([part] * frames, axis=1) for name, part in newest.items()}
    if state is None or not (memory.size or held or recalled or frames > 1):
        return memory, held, recalled, stacks
    fresh = [memory, *held, *recalled, *(stacks.values() if frames > 1 else ())]
    if [np.shape(part) for part in state] != [part.shape for part in fresh]:
        raise BadBatch(f"the state is not one that `predict` returned for {count} observation(s)")
    goes_on = np.ones(count, bool) if starts is None else as_array(starts).ravel() == 0
    if len(goes_on) != count:
        raise BadBatch(f"episode_start has {len(goes_on)} entries for {count} observation(s)")
    for part, earlier in zip((memory, *held, *recalled), state, strict=False):
        part[goes_on] = earlier[goes_on]
    for (name, part), earlier in zip(newest.items(), state[1 + len(held) + len(recalled) :], strict=False):
        stacks[name][goes_on, : -part.shape[1]] = earlier[goes_on, part.shape[1] :]
    return memory, held, recalled, stacks


def _allowed(spaces: Spaces, obs: Any, masks: Any, axes: tuple[int, ...]) -> np.ndarray | None:
    if not spaces.actions.choices or (masks is None and not spaces.mask_leaves):
        return None
    if masks is None:
        masks = read_rows(obs, spaces.mask_leaves, axes, f"observation '{MASK_KEY}'")
    else:
        masks = np.atleast_2d(as_array(masks)) if axes else [masks]
    if len(masks) != math.prod(axes):
        raise BadBatch(f"action_masks has {len(masks)} row(s) for {math.prod(axes)} observation(s)")
    return np.array([spaces.actions.read_mask(row, "action_masks") for row in masks])
