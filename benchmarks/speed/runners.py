"""One task and one set of PPO settings, as each library is told them."""

import importlib
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.speed.turns import Turns
from icm.config import Settings

CRITIC_BATCH = 100  # RLtools' own


def ours(settings: Settings, turns: Turns, address: str | None = None) -> None:
    import icm
    from icm.cli.options import opener_for
    from icm.runs.lifecycle import start_run

    counted = 0

    def lap(update: icm.Update) -> bool:
        nonlocal counted
        steps, counted = update.step - counted, update.step
        phases = {tag.removeprefix("time/"): value for tag, value in update.metrics.items() if tag.endswith("_seconds")}
        return turns.lap(steps, phases)

    with tempfile.TemporaryDirectory() as folder:
        endless = settings.model_copy(update={"total_steps": 10**9})
        start_run(opener_for(address, ()), endless, Path(folder), callback=lap)


def peer(package: str, settings: Settings, turns: Turns) -> None:
    """Stable-Baselines3, or a library with its interface. It gets the very environments that we do."""
    import torch
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack

    from icm.system.resources import keep_freed_memory

    torch.set_num_threads(settings.torch_threads)
    keep_freed_memory()  # as we do. It speeds the peer up too
    policy, ppo, module = settings.policy, settings.ppo, importlib.import_module(package)
    copies = SubprocVecEnv if settings.env.subprocesses else DummyVecEnv
    envs: VecEnv = copies([partial(_peers_env, settings)] * settings.env.num_envs)
    network: dict[str, Any] = {"net_arch": list(policy.hidden)}
    learner, form = getattr(module, "PPO", None), "MlpPolicy"
    if policy.memory != "none":  # it has no GRU; one LSTM serves its actor and its critic, as ours does
        learner, form = module.RecurrentPPO, "MlpLstmPolicy"
        network |= {"lstm_hidden_size": policy.memory_size, "shared_lstm": True, "enable_critic_lstm": False}
    elif policy.convolutions:
        envs, form = VecFrameStack(envs, settings.env.frame_stack, "first"), "CnnPolicy"
    assert learner
    model = learner(
        *(form, envs),
        n_steps=settings.rollout.num_steps,
        batch_size=settings.steps_per_update // ppo.mini_batch_num,
        n_epochs=ppo.epochs,
        learning_rate=ppo.lr,
        ent_coef=ppo.entropy_coef,
        policy_kwargs=network,
        seed=0,
        device=settings.device,
    )
    model.set_logger(Logger(None, []))  # or every call would make a folder
    model.learn(settings.steps_per_update)
    while turns.lap(settings.steps_per_update):
        model.learn(settings.steps_per_update, reset_num_timesteps=False)
    envs.close()


def rltools_ppo(settings: Settings, turns: Turns) -> None:
    """With its fast tanh. It links to the system's BLAS, and compiles itself at the first call."""
    ppo = settings.ppo
    options = {"N_ENVIRONMENTS": 1, "ON_POLICY_RUNNER_STEPS_PER_ENV": settings.rollout.num_steps}
    options |= {"N_EPOCHS": ppo.epochs, "BATCH_SIZE": settings.steps_per_update // ppo.mini_batch_num}
    learner = _rltools("PPO", settings, "FAST_TANH", TOTAL_STEP_LIMIT=10**9, **options)
    while turns.lap(settings.steps_per_update):
        learner.step()


def rltools_sac(settings: Settings, turns: Turns) -> None:
    """It counts rows, and learns from a batch of them at each step."""
    learner = _rltools("SAC", settings, "RELU", STEP_LIMIT=10**7, REPLAY_BUFFER_CAP=10**6)
    while turns.lap(200 * CRITIC_BATCH):
        for _ in range(200):
            learner.step()


def _rltools(algorithm: str, settings: Settings, activation: str, **options: Any) -> Any:
    os.environ["RL_TOOLS_DISABLE_MKL"] = "1"
    import rltools

    for network in ("ACTOR", "CRITIC"):
        options |= {f"{network}_HIDDEN_DIM": settings.policy.hidden[0], f"{network}_ACTIVATION_FUNCTION": activation}

    def make() -> gym.Env:
        env = gym.make(settings.env.id, disable_env_checker=True)
        env.action_space = gym.spaces.Box(-1, 1, env.action_space.shape)  # it insists, and a wrapper would slow it
        return env

    return getattr(rltools, algorithm)(make, enable_evaluation=False, force_blas=True, **options).State(0)


def our_critic(settings: Settings, turns: Turns) -> None:
    """It counts the rows that a whole run of the defaults learns from, at that batch size and at full effort."""
    from icm.config.constants import CONSTANTS
    from icm.runs.learner import open_learner

    vars(CONSTANTS).update(replay_batch_size=CRITIC_BATCH, patience=10**9)
    with open_learner(settings) as learner:
        learner.start()
        learner.update()
        assert learner.team and learner.team.replay
        counted = 0
        while True:
            learner.update()
            batches = learner.team.replay._steps.critic_optimizer.steps
            if not turns.lap(CRITIC_BATCH * (batches - counted)):
                return
            counted = batches


def on_two_nodes(settings: Settings, turns: Turns) -> None:
    from benchmarks.faults.cluster import two_nodes

    with two_nodes() as (address, _):
        ours(settings, turns, address)


def _peers_env(settings: Settings) -> gym.Env:
    from icm.envs.making import make_env

    env = make_env(settings.env)
    shape = env.observation_space.shape or ()
    return gym.wrappers.ReshapeObservation(env, (1, *shape)) if len(shape) == 2 else env


def bare(settings: Settings, turns: Turns, as_shipped: bool = False) -> None:
    """Random actions, drawn beforehand. `as_shipped` leaves out what icm does to speed the environment up."""
    from icm.envs.making import make_env
    from icm.envs.registry import find_env

    def make() -> gym.Env:
        return (
            gym.make(find_env(settings.env.id)[0], disable_env_checker=True) if as_shipped else make_env(settings.env)
        )

    envs = [make() for _ in range(settings.env.num_envs)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    space = envs[0].action_space
    space.seed(0)
    plain = int if isinstance(space, gym.spaces.Discrete) else np.asarray
    plan = [(env, plain(space.sample())) for env in envs * settings.rollout.num_steps]
    while turns.lap(len(plan)):
        for env, action in plan:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
    for env in envs:
        env.close()


class Busy(gym.Wrapper):
    """Spends CPU time on each step."""

    def __init__(self, env: gym.Env, seconds: float = 1e-3) -> None:
        super().__init__(env)
        self._seconds = seconds

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        until = time.thread_time() + self._seconds
        result = self.env.step(action)
        while time.thread_time() < until:
            pass
        return result
