"""What `check` says: how an environment will be handled, and what is wrong with it."""

import math
from dataclasses import dataclass
from html import escape

from icm.assembly.parts import (
    WORKING_COPIES,
    build_curiosity,
    build_extra_losses,
    build_policy,
    build_storage,
    read_dataset,
    require_room_for_rollout,
)
from icm.assembly.room import require_room_for_models
from icm.config import Settings
from icm.curiosity.inputs import curious_keys
from icm.envs.factories import env_name
from icm.envs.faults import closing_env
from icm.envs.making import UNNAMED_FACTORY, EnvFactory, make_env
from icm.envs.spaces.actions import ActionLeaf, box_scaling
from icm.envs.spaces.observations import Leaf, ObservationLayout
from icm.envs.spaces.trees import categories
from icm.envs.stepping.probing import Probe, first_steps, probe, spaces_after_reset
from icm.errors import InputError
from icm.nets.images import convolution_plan
from icm.ppo.engines import why_torch
from icm.system.resources import available_memory, format_bytes, limited_threads


@dataclass(repr=False)
class Findings:
    """What `icm.check` returns."""

    facts: list[tuple[str, str]]  # each with its topic
    faults: list[str]

    def __repr__(self) -> str:
        lines = [f"{topic:12} {fact}" for topic, fact in self._rows()]
        return "\n".join(lines if self.faults else [*lines, "No faults found."])

    def _repr_html_(self) -> str:
        style = 'style="text-align: left; white-space: pre-wrap"'
        rows = "".join(
            f"<tr><th {style}>{topic}</th><td {style}>{escape(fact)}</td></tr>" for topic, fact in self._rows()
        )
        return f"<table>{rows}</table><p>{len(self.faults) or 'No'} fault(s) found.</p>"

    def _rows(self) -> list[tuple[str, str]]:
        return [*self.facts, *(("Fault", fault) for fault in self.faults)]


def check_env(settings: Settings, factory: EnvFactory | None = None) -> Findings:
    with limited_threads(settings.torch_threads):
        with closing_env(make_env(settings.env, factory)) as twin:  # one at a time, since a process may hold no more
            twins_steps = first_steps(twin, spaces_after_reset(twin, settings.env), settings.env)
        with closing_env(make_env(settings.env, factory)) as env:
            name = env_name(env) if settings.env.id == UNNAMED_FACTORY else settings.env.id
            spaces = spaces_after_reset(env, settings.env)
            require_room_for_models(spaces.observations, settings)
            policy = build_policy(spaces, settings)
            trial = probe(env, twins_steps, spaces, settings.env)
    faults = list(trial.faults.values())
    if trial.failure:
        faults.append(f"{trial.failure}\n{trial.failure.frames}".rstrip())
    try:
        require_room_for_rollout(policy, settings)
    except InputError as error:
        faults.append(str(error))
    if not trial.mask_source:
        try:
            spaces.require_fitting_mask_key()
        except InputError as error:
            faults.append(str(error))
    if settings.imitation.dataset:
        try:
            read_dataset(spaces, settings)
        except InputError as error:
            faults.append(str(error))
    losses = build_extra_losses(policy, settings)  # which refuses a prior that does not fit
    build_curiosity(policy, settings)  # and this, a bonus that cannot be built
    reason = why_torch(policy, settings.ppo, losses, "torch" if settings.engine == "torch" else "auto")
    if reason and settings.engine == "compiled":
        faults.append(f"engine=compiled cannot run this, because {reason}.")
    size = build_storage(policy, settings, "meta").nbytes
    readers = {"actor": policy.actor_view.layout, "critic": policy.critic_view.layout}
    if settings.curiosity.kind != "none":
        keys = curious_keys(spaces.observations, settings.curiosity)
        readers["curiosity"] = spaces.observations.only(keys, "curiosity.keys", 1)
    facts = [
        ("Environment", name),
        *(
            ("Observation", _describe_observation(leaf, settings) + _readers(leaf, readers))
            for leaf in spaces.observations.leaves
        ),
        *(("Observation", f"{name}: {kind}, left out") for name, kind in spaces.left_out().items()),
        *(("Action", _describe_action(leaf, trial, settings)) for leaf in spaces.actions.leaves),
        ("Policy", f"{sum(parameter.numel() for parameter in policy.parameters()):,} weights on {policy.device}"),
        ("Engine", f"torch, because {reason}" if reason else "compiled"),
        (
            "Storage",
            f"{format_bytes(size)} for {settings.steps_per_update:,} steps; about "
            f"{format_bytes(WORKING_COPIES * size)} of memory in an update, of {format_bytes(available_memory())} free",
        ),
    ]
    if trial.steps and not trial.failure:
        facts += [
            ("Speed", f"{trial.steps / trial.seconds:,.0f} steps/s by itself"),
            (
                "Random play",
                f"{trial.steps:,} steps, {trial.episodes:,} episodes, {trial.rewarded_steps:,} steps rewarded"
                + (f", {trial.costly_steps:,} with a cost" if trial.costly_steps else ""),
            ),
            ("Success", _describe_success(trial)),
        ]
        if not trial.episodes and "endless" not in trial.faults:
            facts.append(
                ("Note", "No episode ended in so short a trial. If none ever does, set env.max_episode_steps.")
            )
    return Findings(facts, faults)


def _describe_success(trial: Probe) -> str:
    if trial.successes is None:
        return 'none was reported. Set info["is_success"], or env.success_return, if the task has a goal'
    return f"{trial.successes:,} of those episodes"


def _outline(leaf: Leaf | ActionLeaf) -> str:
    space = leaf.space
    short = str(space) if len(str(space)) <= 48 and "\n" not in str(space) else None
    return f"{leaf.name}: {short or f'{type(space).__name__} {space.shape} {space.dtype}'}"


def _describe_observation(leaf: Leaf, settings: Settings) -> str:
    count = math.prod(leaf.shape)
    if leaf.kind == "image":
        channels, height, width = leaf.image_shape
        handling = f"image of {height}x{width}, {channels} channel(s)"
        if not settings.policy.encoder:
            handling += f", into {len(convolution_plan(height, width, settings.policy))} convolution(s)"
    elif leaf.kind == "words":
        return f"{leaf.name}: text -> its words and their order"
    elif leaf.kind == "categories":
        handling = f"categories, one-hot ({categories(leaf.space)[1].sum():,} wide)"
    else:
        normalized = leaf.kind == "vector" and settings.env.normalize_obs
        handling = f"{leaf.kind} of {count:,}, {'normalised' if normalized else 'not rescaled'}"
    frames = f", {settings.env.frame_stack} frames" if settings.env.frame_stack > 1 else ""
    encoder = f", into {settings.policy.encoder.id}" if settings.policy.encoder else ""
    return f"{_outline(leaf)} -> {handling}{frames}{encoder}"


def _readers(leaf: Leaf, layouts: dict[str, ObservationLayout]) -> str:
    names = [name for name, layout in layouts.items() if layout.kinds[leaf.name] != "ignore"]
    return "" if len(names) == len(layouts) else f"; read by {' and '.join(names) or 'nothing'}"


def _describe_action(leaf: ActionLeaf, trial: Probe, settings: Settings) -> str:
    if leaf.continuous and settings.policy.distribution == "beta":
        return f"{_outline(leaf)} <- Beta, stretched to its bounds"
    if leaf.continuous:
        _, _, low, high = box_scaling(leaf.space)
        bounded = any(map(math.isfinite, [*low, *high]))
        return f"{_outline(leaf)} <- Gaussian, {'scaled and clipped to its bounds' if bounded else 'unbounded'}"
    count = len(categories(leaf.space)[1])
    masked = f", masked by {trial.mask_source}" if trial.mask_source else ""
    return f"{_outline(leaf)} <- {'categorical' if count == 1 else f'{count} categoricals'}{masked}"
