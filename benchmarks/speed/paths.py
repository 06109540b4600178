"""Each path that users take, and who runs on it.

Within a path, everyone gets the same environment, networks and PPO settings. We also train the ICM, normalise
observations and rewards, and write our logs and checkpoints; the peers do none of that.
"""

from functools import partial
from typing import Any, NamedTuple

from benchmarks.speed.runners import bare, on_two_nodes, our_critic, ours, peer, rltools_ppo, rltools_sac
from benchmarks.speed.turns import Runner
from icm.config import load_settings

PHASES = ("collect", "bonus", "returns", "policy_update", "curiosity_update")
# Each is set by its own key. A whole section would take the place of the preset's.
SB3_DEFAULTS = ["rollout.num_steps=2048", "policy.hidden=[64,64]", "ppo.epochs=10", "ppo.mini_batch_num=32"]
RECURRENT_DEFAULTS = [
    *("env.id=CartPole-v1", "rollout.num_steps=128", "ppo.epochs=10", "ppo.mini_batch_num=1"),
    *("policy.hidden=[64,64]", "policy.memory=lstm", "policy.memory_size=64", "policy.sequence_length=128"),
]
# SB3's own convolutional network, and the settings that it publishes for Atari.
PIXELS = [
    *("env.num_envs=8", "env.frame_stack=4", "rollout.num_steps=128"),
    *("curiosity.small_encoder=true", "curiosity.normalize_features=true", "curiosity.batch_size=128"),
    *("ppo.epochs=4", "ppo.mini_batch_num=4", "ppo.lr=2.5e-4", "ppo.entropy_coef=0.01", "ppo.clip=0.2"),
    *("policy.hidden=[]", "policy.image_features=512"),
    "policy.convolutions=[{filters: 32, kernel: 8, stride: 4}, {filters: 64, kernel: 4, stride: 2}, "
    "{filters: 64, kernel: 3}]",
]


class Path(NamedTuple):
    title: str
    runners: dict[str, Runner]  # ratios are to the first
    turns: int = 3


def runner(run: Any, *overrides: str, preset: str | None = "classic", cores: int = 1) -> Runner:
    return Runner(partial(run, load_settings(preset, ("device=cpu", *overrides))), cores)


SB3 = partial(peer, "stable_baselines3")


def dense(env_id: str) -> Path:
    given = (f"env.id={env_id}", *SB3_DEFAULTS)
    runners = {"SB3": runner(SB3, *given), "SBX": runner(partial(peer, "sbx"), *given)}
    runners |= {"icm": runner(ours, *given), "icm, the defaults": runner(ours, given[0], preset=None)}
    return Path(env_id, runners | {"bare": runner(bare, *given)})


def pixels(title: str, preset: str, env_id: str) -> dict[str, Path]:
    def on(run: Any, *overrides: str, cores: int = 1) -> Runner:
        return runner(run, f"env.id={env_id}", *PIXELS, *overrides, preset=preset, cores=cores)

    one_core = {
        "SB3": on(SB3),
        "icm": on(ours),
        "icm, bfloat16 if the CPU has it": on(ours, "policy.bfloat16=auto"),
    }
    two_cores = {
        "SB3, 2 threads": on(SB3, "threads=2", cores=2),
        "icm, 2 threads, 2 workers": on(ours, "threads=2", "env.subprocesses=true", "env.workers=2", cores=2),
        "icm, overlapped": on(ours, "rollout.overlap=true", cores=2),
    }
    return {
        "": Path(f"{title}, 8 envs", one_core, 2),
        "-2": Path(f"{title}, on two cores", two_cores, 2),
    }


def on_gpu() -> Path:
    """With every core. ale-py's own simulator stacks the frames."""

    def on(run: Any, *overrides: str) -> Runner:
        return runner(run, "env.id=ALE/Pong-v5", *PIXELS, "device=cuda", *overrides, preset="atari", cores=10**6)

    def batched(copies: int, *overrides: str) -> Runner:
        simulator = f"{{game: pong, num_envs: {copies}, autoreset_mode: SameStep, repeat_action_probability: 0.25}}"
        return on(ours, f"env={{id: 'ale_py.vector_env:AtariVectorEnv', kwargs: {simulator}}}", *overrides)

    runners = {"SB3, 8 subprocesses": on(SB3, "env.subprocesses=true")}
    runners |= {f"icm, ale-py's {copies}": batched(copies) for copies in (8, 128)}
    runners |= {"icm, two of ale-py's 64": batched(64, "env.num_envs=128")}
    quicker = "env.num_envs=128", "policy.bfloat16=true", "curiosity.batch_size=1024"
    runners |= {"icm, the same with bfloat16 and the ICM's batches of 1,024": batched(64, *quicker)}
    return Path("Pong on a GPU", runners, 1)


def paths() -> dict[str, Path]:
    cartpole = ("env.id=CartPole-v1", *SB3_DEFAULTS)
    slow = (*cartpole, "env.wrappers=[benchmarks.speed.runners:Busy]", "env.num_envs=8", "rollout.num_steps=256")
    corridor = ("env.id=MiniGrid-KeyCorridorS6R3-v0", "env.success_return=0.01")
    minigrid = {
        "bare, as MiniGrid ships it": runner(partial(bare, as_shipped=True), *corridor),
        "icm, the defaults": runner(ours, *corridor, preset=None),
        "icm, convolutions": runner(ours, *corridor, "policy.grid_convolutions=true", "replay.ratio=0", preset=None),
    }
    memory = {
        "RecurrentPPO": runner(partial(peer, "sb3_contrib"), *RECURRENT_DEFAULTS),
        "icm, lstm": runner(ours, *RECURRENT_DEFAULTS),
    }
    workers = {
        "icm, 1 core": runner(ours, *slow),
        "icm, 2 cores, 2 workers": runner(ours, *slow, "env.subprocesses=true", "env.workers=2", cores=2),
    }
    pendulum = "env.id=Pendulum-v1", *SB3_DEFAULTS
    fastest = {"RLtools": runner(rltools_ppo, *pendulum), "SB3": runner(SB3, *pendulum)}
    fastest |= {"icm": runner(ours, *pendulum), "bare": runner(bare, *pendulum)}
    learning = *pendulum[:1], "policy={hidden: [64, 64], action_repeat: 1}", "replay.ratio=100", "total_steps=1000M"
    critics = {
        "RLtools' SAC": runner(rltools_sac, *learning, preset=None),
        "icm, the defaults": runner(our_critic, *learning, preset=None),
    }
    swingup = partial(runner, ours, "env.id=dm_control/cartpole-swingup_sparse-v0", preset=None)
    dear = *cartpole, "env.wrappers=[{'benchmarks.speed.runners:Busy': {seconds: 0.005}}]"
    dear += "env.num_envs=16", "rollout.num_steps=32"
    nodes = {"icm, 1 core": runner(ours, *dear), "icm, --address": runner(on_two_nodes, *dear, cores=2)}
    return {
        "pendulum": Path("Pendulum-v1", fastest),
        "critic": Path("The critic's rows", critics),
        "cores": Path("The defaults on swingup_sparse", {"icm, 1 core": swingup(), "icm, 2 cores": swingup(cores=2)}),
        "nodes": Path("16 envs that take 5 ms a step", nodes, turns=2),
        "cartpole": dense("CartPole-v1"),
        "halfcheetah": dense("HalfCheetah-v5"),
        "minigrid": Path("MiniGrid KeyCorridorS6R3", minigrid),
        "memory": Path("CartPole-v1 with a memory", memory),
        **{f"doom{suffix}": path for suffix, path in pixels("My Way Home", "classic", "MyWayHome-v0").items()},
        **{f"pong{suffix}": path for suffix, path in pixels("Pong", "atari", "ALE/Pong-v5").items()},
        "workers": Path("8 envs that take 1 ms a step", workers, turns=2),
        "gpu": on_gpu(),
    }
