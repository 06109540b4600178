"""The presets that show the additions for robots, each beside the same run without its addition."""

import tempfile
from statistics import fmean
from typing import Any

import icm

_NO_ESTIMATOR: dict[str, Any] = {"estimator.keys": []}
_ANGLE_ALONE = _NO_ESTIMATOR | {"policy.critic_keys": ["angle"], "curiosity.keys": ["angle"]}
_SLOW = {"total_steps": 60_000, "ppo.lr": 1e-5}
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "`pendulum-privileged`": ("pendulum-privileged", {}),
    "with stacked frames alone": ("pendulum-privileged", _ANGLE_ALONE),
    "with the privileged critic alone": ("pendulum-privileged", _NO_ESTIMATOR | {"env.frame_stack": 1}),
    "`hopper-beta`": ("hopper-beta", {}),
    "with Gaussian actions": ("hopper-beta", {"policy.distribution": "gaussian"}),
    "`hopper-adaptive`, from a rate of 1e-5": ("hopper-adaptive", _SLOW),
    "with that rate fixed": ("hopper-adaptive", _SLOW | {"ppo.lr_schedule": "constant", "ppo.early_stop": False}),
    "`lander-guided`": ("lander-guided", {}),
    "without the prior": ("lander-guided", {"guidance.priors": []}),
}


def measure(case: tuple[str, dict[str, Any]], variant: str, seed: int) -> dict[str, Any]:
    """The score is the mean return of the last 100 training episodes. Crashes are those of the whole run."""
    updates: list[icm.Update] = []
    with tempfile.TemporaryDirectory() as folder:
        icm.train(None, None, seed, folder, case[1], config=case[0], callback=updates.append)
    returns = [episode.episode_return for update in updates for episode in update.episodes]
    crashes = sum(details.get("end_reason") == "crash" for update in updates for details in update.details)
    return {
        "steps": updates[-1].step,
        "score": fmean(returns[-100:]),
        "crashes": crashes or None,
    }
