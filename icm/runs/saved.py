"""Using what a run has saved: as an agent, or as the start of another run."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any

from icm.agents.agent import Agent
from icm.assembly.parts import build_curiosity, build_policy
from icm.config import Settings, settings_to_yaml
from icm.config.loading import settings_from_yaml
from icm.config.secret_values import has_secrets, without_secrets
from icm.curiosity.curiosity import Curiosity
from icm.envs.spaces.spaces import Spaces
from icm.envs.wrapper_state import Statistics
from icm.errors import InputError
from icm.learners.players import acting_weights
from icm.nets.encoders import zero_is_absent
from icm.nets.images import reads_finely
from icm.nets.policy import Policy
from icm.saving.agent_file import read_agent_file, write_agent_file
from icm.saving.checkpoints import Checkpoints
from icm.saving.folder import existing_run, read_summary
from icm.saving.saved_settings import settings_to_use
from icm.saving.trust import Trust
from icm.system.paths import user_path
from icm.training import Trainer

log = logging.getLogger(__name__)


class SavedRun:
    """One checkpoint, or an agent file. Its policy is built on the CPU, and needs no environment."""

    def __init__(
        self, folder: str | Path, best: bool = False, trust: bool = False, changes: Mapping[str, Any] | None = None
    ) -> None:
        is_file = user_path(folder).is_file()
        self.folder = user_path(folder) if is_file else existing_run(folder)
        found = read_agent_file(self.folder) if is_file else Checkpoints(self.folder).load(best)
        if found is None:
            raise InputError(f"{folder} has no whole checkpoint. `resume` will train it and write one.")
        self.step, self.state = found
        saved = settings_in(self.state)
        self.settings, calls = settings_to_use(saved, self.folder, changes)
        if changes or has_secrets(saved):  # an earlier release kept its secrets, and `export` must not
            self.state["settings"] = settings_to_yaml(without_secrets(self.settings))
        self.trust = Trust(self.folder, calls, trust)
        self._is_changed = bool(changes) and self.settings.env != saved.env
        is_same_task = self.settings.env.id == saved.env.id
        self._saw_success = is_same_task and any(one is not None for one in self.state["progress"]["successes"])
        if not is_file:  # it is found as a run ends, after its last checkpoint
            self.state["carried_state"] = read_summary(self.folder).get("carried_state")
        self.spaces = Spaces.from_state(self.state["spaces"])
        self.statistics: Statistics = self.state["collector"]["envs"][0]["statistics"]

    def agent(self) -> Agent:
        self.trust.require(["policy.encoder"])
        policy = build_policy(self.spaces, self.settings, "cpu")
        with _fitting_weights(str(self.folder)):
            policy.load_state_dict(self.state["policy"])
        saw_masks = self.state["collector"]["saw_action_masks"]
        agent = agent_of(
            policy, self.settings, self.folder, self.step, self.statistics.copy, saw_masks, self._saw_success
        )
        agent._require_trust = self.trust.require
        agent._carried_state = self.state.get("carried_state")
        return agent

    def export(self, file: Path) -> None:
        write_agent_file(file, self.step, self.state)
        self.trust.extend_to(file)

    def sampling_advice(self, remedy: str, deterministic: float | None = None) -> str | None:
        """A sentence if the agent succeeds only when it samples. `deterministic` overrules what training measured."""
        sampled, tried = self.state["sampled_success"], self.state["deterministic_success"]
        if sampled < 0.5 or self._is_changed:
            return None
        if deterministic is None and tried is None:
            return f"Training sampled its actions, and did not try the likeliest ones. If those fail, {remedy}"
        deterministic = tried if deterministic is None else deterministic
        if deterministic >= 0.75 * sampled:
            return None
        return (
            f"Sampling its actions, this agent succeeded in {sampled:.0%} of its last training episodes, but with the "
            f"likeliest ones it succeeds in {deterministic:.0%}. To sample, {remedy}"
        )

    def curiosity(self, agent: Agent) -> Curiosity | None:
        self.trust.require(["curiosity.kind"])
        if curiosity := build_curiosity(agent._policy, self.settings):
            curiosity.load_state_dict(self.state["curiosity"])
        return curiosity


def settings_in(state: dict[str, Any]) -> Settings:
    return settings_from_yaml(state["settings"], "the checkpoint's settings")


def agent_of(
    policy: Policy,
    settings: Settings,
    folder: Path,
    step: int,
    statistics: Callable[[], Statistics],
    saw_masks: bool,
    saw_success: bool,
) -> Agent:
    limits = settings.evaluation.max_steps, settings.torch_threads
    return Agent(policy, settings.env, folder, step, statistics, *limits, saw_masks, saw_success)


def take_weights(trainer: Trainer, settings: Settings, run: SavedRun) -> None:
    """The policy, the statistics of observations and rewards, and the curiosity model if it fits."""
    source = str(settings.init_from)
    _require_same_inputs(settings, run, source)
    with _fitting_weights(f"init_from: {source}"):
        agent = run.state["policy"]
        trainer.policy.load_state_dict(run.state.get("curious_policy", agent) | acting_weights(agent))
    if run.statistics:
        trainer.collector.envs.call("rewind", run.statistics)
    # Values only stay true if rewards keep their scale.
    trainer.reward_scaler.normalizer.moments.load_state_dict(run.state["reward_normalizer"]["moments"])
    same_keys = set(run.settings.curiosity.keys) == set(settings.curiosity.keys)
    if (
        trainer.curiosity
        and "curiosity" in run.state
        and not (same_keys and trainer.curiosity.adopt(run.state["curiosity"]))
    ):
        log.warning("The curiosity model in %s has another shape or other keys, so a fresh one is used.", source)


def _require_same_inputs(ours: Settings, run: SavedRun, source: str) -> None:
    """Weights of the right shape may still have been trained on something else."""
    theirs, layout = run.settings, run.spaces.observations
    for key in ("env.normalize_obs", "policy.standardize_images", "policy.image_activation", "policy.activation"):
        if (wanted := attrgetter(key)(theirs)) != attrgetter(key)(ours):
            raise InputError(f"init_from: the weights in {source} need {key}={str(wanted).lower()}.")
    if (absent := zero_is_absent(layout, theirs.policy)) != zero_is_absent(layout, ours.policy):
        raise InputError(f"init_from: the weights in {source} need policy.zero_is_absent={str(absent).lower()}.")
    if layout.images and (centered := theirs.policy.center_images) != ours.policy.center_images:
        raise InputError(f"init_from: the weights in {source} need policy.center_images={str(centered).lower()}.")
    if layout.images and theirs.policy.convolutions != ours.policy.convolutions:
        raise InputError(f"init_from: the weights in {source} need the policy.convolutions of its config.yaml.")
    if (is_fine := reads_finely(layout, theirs.policy)) != reads_finely(layout, ours.policy):
        raise InputError(f"init_from: the weights in {source} need policy.fine_images={str(is_fine).lower()}.")
    for key in ("policy.actor_keys", "policy.critic_keys", "estimator.keys"):
        wanted, given = attrgetter(key)(theirs), attrgetter(key)(ours)
        if layout.only(wanted, key, 1).kinds != layout.only(given, key, 1).kinds:
            raise InputError(f"init_from: the weights in {source} need {key}=[{','.join(wanted)}].")


@contextmanager
def _fitting_weights(owner: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        detail = str(error).splitlines()[-1].strip()[:200]
        raise InputError(f"{owner} has weights for another network; use its `policy` settings. ({detail})") from error
