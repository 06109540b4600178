"""Which parts of the default method a run's settings leave on, and building them. docs/algorithm.md describes it."""

import logging
import math
from functools import partial

from icm.assembly.parts import build_policy
from icm.compiled import why_no_actor, why_no_kernels, why_no_replay
from icm.config import Settings
from icm.config.constants import CONSTANTS
from icm.envs.spaces.observations import ObservationLayout
from icm.envs.spaces.spaces import Spaces
from icm.errors import InputError
from icm.experience.best import BestEpisodes
from icm.experience.doubts import StoredDoubt
from icm.experience.hindsight import Hindsight
from icm.experience.store import Experience
from icm.exploration.breakthroughs import Breakthroughs
from icm.exploration.explorer import Explorer
from icm.exploration.visits import CellVisits
from icm.learners.clone import CloneLearner
from icm.learners.cloning import Cloning
from icm.learners.demonstrations import Demonstrations
from icm.learners.judge import AGENT, Judge
from icm.learners.players import CLONE, CURIOUS, REPLAY, Player
from icm.learners.replay import ReplayLearner
from icm.learners.replay_steps import CompiledSteps, TorchSteps
from icm.learners.team import Team
from icm.nets.adam import FlatAdam
from icm.nets.dense import seeded_torch
from icm.nets.images import reads_finely
from icm.nets.policy import Policy
from icm.nets.q_network import QNetwork
from icm.ppo.engines import choose_actor
from icm.ppo.ppo import Steering
from icm.system.seeding import stream_seed
from icm.training import Trainer

ARCHIVE_SHARE = 0.125  # of exploration.memory_mb
NO_HINDSIGHT = (
    "exploration.hindsight stays off. It needs the replay critic, and an achieved_goal and a desired_goal "
    "of one shape, with no picture beside them."
)

log = logging.getLogger(__name__)


def equip(trainer: Trainer, settings: Settings) -> Experience | None:
    """Give the trainer its aids and its team. Returns the store, if any of them needs one."""
    own, aids, curiosity, spaces = settings.exploration, trainer.aids, trainer.curiosity, trainer.policy.spaces
    visits = CellVisits(spaces, settings.env.num_envs, None if settings.curiosity.kind == "constant" else settings.seed)
    if curiosity and settings.has_default_method and settings.curiosity.episodic in ("auto", "auto_places"):
        aids.visits = visits
        (curiosity.also_multiply_by if curiosity.places else curiosity.multiply_by)(visits)
    aids.steering = _steering(settings, spaces.observations)
    has_critic = _wants_replay(trainer.policy, settings)
    sizes_bonus = settings.has_default_method and settings.curiosity.scale == "auto" and not settings.schedule.bonus
    aids.refunds_time = sizes_bonus
    # The replay critic learns without any bonus, so beside it the curious policy is free to explore.
    aids.heeds_frequent_prizes = sizes_bonus and not has_critic
    seeks_breakthroughs = own.breakthroughs is True or (any(own.switches) and settings.is_on(own.breakthroughs))
    if seeks_breakthroughs and (breakthroughs := Breakthroughs(spaces.observations)).grids:
        aids.breakthroughs = breakthroughs
    has_team = _wants_team(settings, has_critic)
    if not (has_team or settings.imitation.dataset):
        return None
    experience = Experience(spaces, (1 - ARCHIVE_SHARE) * own.memory_mb * 1e6)
    if settings.imitation.dataset:
        cloning = Cloning(trainer.policy, trainer.ppo.optimizer, experience, _compiles(trainer.policy, settings))
        aids.demonstrations = Demonstrations(cloning, experience, settings.seed)
    if has_team:
        trainer.team, aids.visits = _team(trainer, settings, experience, visits, has_critic), visits
        visits.store = experience
        trainer.collector.lend_to(trainer.team)
    return experience


def with_activation(settings: Settings, spaces: Spaces, inherited: str | None = None) -> Settings:
    """A body's best action turns sharply with the state, which ReLU learns from a critic far sooner than tanh does."""
    if settings.policy.activation != "auto":
        return settings
    if (activation := inherited) is None:
        has_critic = not spaces.actions.choices and _wants_replay(build_policy(spaces, settings, "cpu"), settings)
        activation = "relu" if has_critic else "tanh"
    return settings.model_copy(update={"policy": settings.policy.model_copy(update={"activation": activation})})


def _wants_team(settings: Settings, has_critic: bool) -> bool:
    own = settings.exploration
    switches = own.returning, own.imitation, own.hindsight is True
    if settings.env.reward_weights and (True in switches or has_critic):
        raise InputError(
            "exploration.returning, .imitation, .hindsight and replay.ratio need a single reward, and "
            "env.reward_weights is set. Leave them at auto."
        )
    return any(settings.is_on(switch) for switch in switches) or has_critic


def _wants_replay(policy: Policy, settings: Settings) -> bool:
    """Under `auto`, where the kernels can run it. With every switch of `exploration` off, the core is left alone."""
    unfit = "a memory" if policy.memory else "Beta actions" if policy.distribution.is_beta else None
    if settings.replay.ratio == "auto":
        return settings.is_on("auto") and any(settings.exploration.switches) and not (unfit or why_no_replay(policy))
    if settings.replay.ratio and unfit:
        raise InputError(f"The replay critic cannot teach a policy with {unfit}. Set replay.ratio=auto.")
    return bool(settings.replay.ratio)


def _steering(settings: Settings, layout: ObservationLayout) -> Steering | None:
    own = settings.exploration
    entropy, sharpens = (
        settings.has_default_method if switch == "auto" else switch for switch in (own.entropy, own.sharpening)
    )
    steering = Steering(CONSTANTS.entropy * entropy)
    if not sharpens:
        return steering if entropy else None
    is_fine = reads_finely(layout, settings.policy)
    return steering._replace(
        rate_factor=CONSTANTS.fine_rate_factor if is_fine else CONSTANTS.learning_rate_factor,
        epochs_share=CONSTANTS.epochs_share,
        minibatches_share=CONSTANTS.minibatches_share,
        most_epochs=3 if layout.images else math.inf,  # convolutions cost far more than a step
    )


def _team(trainer: Trainer, settings: Settings, experience: Experience, visits: CellVisits, has_critic: bool) -> Team:
    curious = Player(CURIOUS, trainer.policy, trainer.ppo.engine.actor)
    best = BestEpisodes(experience, settings.objective, CONSTANTS.best_episodes)
    curiosity = trainer.curiosity
    doubt = StoredDoubt(experience, curiosity.doubt_at) if curiosity and curiosity.doubt else None
    explorer = Explorer(visits, experience, ARCHIVE_SHARE * settings.exploration.memory_mb * 1e6, doubt)
    replay = _replay_learner(trainer, settings, experience) if has_critic else None
    imitates = settings.is_on(settings.exploration.imitation)
    clone = _clone_learner(trainer, settings, experience, visits) if imitates else None
    if settings.exploration.hindsight is True and not (replay and replay.hindsight):
        log.warning(NO_HINDSIGHT)
    if settings.policy.break_loops and trainer.policy.spaces.actions.choices:
        for player in (curious, *(learner.player for learner in (replay, clone) if learner)):
            player.allow_breaking_loops()
    agent, _ = _player(AGENT, _copy_of(trainer, settings), trainer, settings)
    judge = Judge(agent, settings.objective, stream_seed(settings.seed, "trials"))
    return Team(curious, trainer.collector, best, explorer, replay, clone, judge, settings)


def _copy_of(trainer: Trainer, settings: Settings) -> Policy:
    """With the same first weights. A deep copy would lose the hooks that keep some of them at 0."""
    return build_policy(trainer.policy.spaces, settings, str(trainer.policy.device))


def _followers_policy(trainer: Trainer, settings: Settings) -> Policy:
    policy = _copy_of(trainer, settings)
    policy.normalizer = trainer.policy.normalizer
    policy.distribution.log_std.data.fill_(math.log(CONSTANTS.follower_noise))
    policy.critic.requires_grad_(False)
    return policy


def _player(name: str, policy: Policy, trainer: Trainer, settings: Settings) -> tuple[Player, FlatAdam]:
    optimizer = FlatAdam(policy)
    return Player(name, policy, choose_actor(policy, optimizer, trainer.storage, settings.engine != "torch")), optimizer


def _compiles(policy: Policy, settings: Settings) -> bool:
    return settings.engine != "torch" and not why_no_actor(policy)


def _clone_learner(trainer: Trainer, settings: Settings, experience: Experience, visits: CellVisits) -> CloneLearner:
    player, optimizer = _player(CLONE, _followers_policy(trainer, settings), trainer, settings)
    cloning = Cloning(player.policy, optimizer, experience, _compiles(player.policy, settings))
    return CloneLearner(player, cloning, experience, visits)


def _replay_learner(trainer: Trainer, settings: Settings, experience: Experience) -> ReplayLearner:
    policy, envs = trainer.policy, trainer.collector.envs
    # It reads a centred map as it is given too, so the judge can choose between the two ways.
    settings = settings.model_copy(update={"policy": settings.policy.model_copy(update={"centred_maps": False})})
    player, optimizer = _player(REPLAY, _followers_policy(trainer, settings), trainer, settings)
    with seeded_torch(stream_seed(settings.seed, "critic weights")):
        critic = QNetwork(policy, settings.policy).to(policy.device).eval()
    in_torch = settings.engine == "torch" or why_no_replay(policy) or why_no_kernels(policy.device)
    steps = (TorchSteps if in_torch else CompiledSteps)(_followers_policy(trainer, settings), critic)
    hindsight, goals = None, policy.spaces.observations.goals
    if goals and envs.can_replay and settings.is_on(settings.exploration.hindsight):
        hindsight = Hindsight(experience, goals, partial(envs.call_one, 0, "goal_outcomes"))
        policy.normalizer.relative_goal = policy.normalizer.active and policy.actor_view.is_whole
    return ReplayLearner(player, optimizer.weights, steps, experience, settings.objective, hindsight)
