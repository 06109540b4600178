"""Measuring a policy on whole episodes, one after another, so that short ones are not favoured."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Any, NamedTuple

import gymnasium as gym

from icm.agents.agent import Agent
from icm.config.labels import text_of
from icm.config.starts import Start
from icm.curiosity.transitions import Transitions
from icm.envs.carried_state import EpisodeStart, find_carried_state, start_of
from icm.envs.faults import ENV_FAILURES, closing_env, env_error
from icm.envs.making import EnvFactory, make_env
from icm.envs.rewards import read_reward
from icm.envs.spaces.masks import MaskReader
from icm.envs.spaces.spaces import SpaceWatch
from icm.envs.starts import reset_at
from icm.envs.stepping.endings import SuccessWatch, kind_of_ending, read_flag
from icm.errors import InputError
from icm.system.resources import limited_threads
from icm.system.seeding import episode_seed, stream_seed

DEFAULT_STEP_CAP = 30_000  # above Atari's 27,000
EPISODES_SEARCHED, EPISODES_TO_SEE_A_FLAG = 200, 20  # for failures
SAY_WHAT_SUCCESS_IS = 'set env.success_return, or report info["is_success"]'

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    episodes: int
    mean_return: float
    confidence_interval: tuple[float, float] | None  # 95%; None for one episode
    success_rate: float | None  # None where the task defines no success
    mean_length: float
    returns: list[float]
    lengths: list[int]
    capped_episodes: int  # those that the step cap ended, not the environment
    stochastic: bool
    successes: list[bool | None]
    carried_state: str | None = None  # the evidence, if the environment keeps any between episodes
    end_reasons: dict[str, int] = field(default_factory=dict)  # the commonest first


class Outcome(NamedTuple):
    episode_return: float
    length: int
    success: bool | None
    capped: bool
    terminated: bool
    own_reason: str  # the task's, or empty

    @property
    def reason(self) -> str:
        return self.own_reason or kind_of_ending(self.success, self.terminated)


class Step(NamedTuple):
    """`obs` and `action` are the environment's own. An episode's start is a step with an observation alone."""

    obs: Any
    action: Any = None
    reward: float = 0.0
    terminated: bool = False
    transition: Transitions | None = None


@dataclass(frozen=True)
class Player:
    """A policy in an environment of its own. Episode k of a seed is the same whatever came before it."""

    agent: Agent
    env: gym.Env
    seed: int
    stochastic: bool
    max_steps: int

    def seed_of(self, episode: int) -> int:
        return episode_seed(stream_seed(self.seed, "evaluation episodes"), episode)

    def play(
        self,
        episode: int,
        watch: Callable[[Step], None] | None = None,
        start: Start | None = None,
        name: str = "evaluated episode",
    ) -> Outcome:
        """`name` is what an error calls the episode."""
        env, spaces = self.env, self.agent._spaces
        runner = self.agent._begin(env, stream_seed(self.seed, "evaluation actions", episode), self.stochastic)
        masks, success = MaskReader(env, spaces), SuccessWatch(self.agent._env)
        masks.drops_unfit_method, success.has_seen_flag = not self.agent._saw_masks, self.agent._saw_success
        space_watch = SpaceWatch(env, spaces)
        total, length, ended = 0.0, 0, False
        try:
            raw, info = reset_at(env, start or {}, self.seed_of(episode))
            space_watch.check_actions(warn=False)
            obs = runner.observe(raw)
            if watch:
                watch(Step(raw))
            while not ended and length < self.max_steps:
                length += 1
                decoded, row = runner.choose(obs, masks(raw, info))
                shown, reward, terminated, truncated, info = env.step(decoded)
                terminated = read_flag(terminated, "terminated")
                ended = read_flag(truncated, "truncated") or terminated
                before, info, reward = obs, info or {}, read_reward(reward)
                if shown is not None or not ended:
                    raw, obs = shown, runner.observe(shown)
                total += reward
                success.note(info)
                if watch:
                    watch(
                        Step(raw, decoded, reward, terminated, None if row is None else Transitions(before, obs, row))
                    )
        except ENV_FAILURES as error:
            space_watch.explain()
            raise env_error(error, f"in step {length} of {name} {episode + 1}") from error
        reason = "" if info.get("end_reason") is None or not ended else text_of(info["end_reason"]).strip()
        return Outcome(total, length, success.result(info, total), not ended, terminated, reason)

    def failures(self) -> Iterator[int]:
        """Of the first episodes, the numbers of those that do not succeed."""
        waiting, is_judged = [], False
        for episode in range(EPISODES_SEARCHED):
            success = self.play(episode).success
            is_judged |= success is not None  # a flag may be reported only when it is true
            waiting += [] if success else [episode]
            if is_judged:
                yield from waiting
                waiting = []
            elif episode + 1 == EPISODES_TO_SEE_A_FLAG:
                raise InputError(f"--failures needs to know what success is: {SAY_WHAT_SUCCESS_IS}.")

    def evaluate_fresh_copy(self, episodes: int, starts: Sequence[Start] = ()) -> Evaluation:
        """As `evaluate`, and it says what the figures are of, if the environment carries state between episodes."""
        fresh: list[EpisodeStart] = []

        def describe(obs: Any) -> EpisodeStart:
            return start_of(self.env, self.agent._spaces.observations.pack(obs))

        def note_first_start(step: Step) -> None:
            if not fresh:
                fresh.append(describe(step.obs))

        def start_again() -> EpisodeStart:
            return describe(reset_at(self.env, starts[0] if starts else {}, self.seed_of(0))[0])

        result = self.evaluate(episodes, starts, note_first_start)
        if carried := self.agent._carried_state or find_carried_state(fresh[0], start_again):
            log.warning(
                "The environment carries state between episodes (%s). These figures are of a fresh copy, and not of "
                "the one that training left: a curriculum starts at its first level. To score another, pass it "
                "in env.kwargs.",
                carried,
            )
        return replace(result, carried_state=carried)

    def evaluate(
        self, episodes: int, starts: Sequence[Start] = (), watch: Callable[[Step], None] | None = None
    ) -> Evaluation:
        """With starts, one episode from each, in their order."""
        episodes = len(starts) or episodes
        outcomes = [self.play(episode, watch, starts[episode] if starts else None) for episode in range(episodes)]
        returns, lengths = [o.episode_return for o in outcomes], [o.length for o in outcomes]
        judged = any(outcome.success is not None for outcome in outcomes)
        outcomes = [one._replace(success=bool(one.success)) for one in outcomes] if judged else outcomes
        return Evaluation(
            episodes=episodes,
            mean_return=fmean(returns),
            confidence_interval=confidence_interval(returns, [o.success for o in outcomes]),
            success_rate=fmean(bool(outcome.success) for outcome in outcomes) if judged else None,
            mean_length=fmean(lengths),
            returns=returns,
            lengths=lengths,
            capped_episodes=sum(outcome.capped for outcome in outcomes),
            stochastic=self.stochastic,
            successes=[outcome.success for outcome in outcomes],
            end_reasons=dict(Counter(outcome.reason for outcome in outcomes).most_common()),
        )


@contextmanager
def open_player(
    agent: Agent, factory: EnvFactory | None = None, render_mode: str | None = None, trust: bool = False, **options: Any
) -> Iterator[Player]:
    agent._require_trust(["env.wrappers"] if factory else ["env.id", "env.wrappers"], trust)
    with limited_threads(agent._threads), closing_env(make_env(agent._env, factory, render_mode)) as env:
        yield player_in(env, agent, **options)


def player_in(
    env: gym.Env, agent: Agent, *, seed: int = 0, stochastic: bool = False, max_steps: int | None = None
) -> Player:
    agent._meet(env)
    # By default the cap never cuts an episode that the environment's own limit would end.
    own_limit = agent._env.max_episode_steps or (env.spec and env.spec.max_episode_steps) or 0
    return Player(agent, env, seed, stochastic, max_steps or agent._max_steps or max(own_limit, DEFAULT_STEP_CAP))


def confidence_interval(returns: list[float], successes: list[bool | None]) -> tuple[float, float] | None:
    """Student's t. Where the mean is a success rate in other units, that would leave its range: then Wilson's."""
    from scipy.special import stdtrit

    if len(returns) < 2:
        return None
    # Where all episodes went one way, only a return that equals the success tells what the other way would pay.
    values = {0.0, 1.0} if returns == successes else set(returns)
    least, most = min(values), max(values)
    wins = [value == most for value in returns]
    if len(values) == 2 and ((least, most) == (0, 1) or wins == successes):
        from scipy.stats import binomtest

        low, high = binomtest(sum(wins), len(wins)).proportion_ci(method="wilson")
        return least + (most - least) * float(low), least + (most - least) * float(high)
    margin = float(stdtrit(len(returns) - 1, 0.975)) * stdev(returns) / math.sqrt(len(returns))
    low, high = fmean(returns) - margin, fmean(returns) + margin
    # Where failures earn exactly 0, that is the end of the range.
    return max(low, 0.0) if least == 0 else low, min(high, 0.0) if most == 0 else high
