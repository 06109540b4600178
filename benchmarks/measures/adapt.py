"""What `adapt` gains, and for how many real steps."""

import tempfile
from dataclasses import dataclass, field
from typing import Any

import icm

SUCCESS_MARK = 0.9
FINAL_EPISODES, FINAL_SEED = 100, 1000  # Pendulum: the same episodes for every agent, and none that a run has seen


@dataclass(frozen=True)
class Case:
    config: str
    settings: dict[str, Any] = field(default_factory=dict)
    stop_at_mark: bool = False


# The settings that took the fewest real steps, which are not those that suit training in a model.
_ON_REAL_ICE = {
    "adapt.model": None,
    "total_steps": 25_000,
    "rollout.num_steps": 128,
    "ppo": {"epochs": 10, "mini_batch_num": 2},
    "evaluation.every_steps": 256,
}
_TUNED_PENDULUM = {"env.id": "Pendulum-v1", "total_steps": 200_000, "rollout.gamma": 0.95, "ppo.lr": 1e-3}
CASES = {
    "icy-penalty": Case("icy-grid"),
    "icy-uncorrected": Case("icy-grid", {"adapt.corrections": "none"}),
    "icy-residual": Case("icy-grid", {"adapt.corrections": "residual"}),
    "icy-real-ppo": Case("icy-grid", _ON_REAL_ICE | {"curiosity.kind": "none", "ppo.entropy_coef": 0.03}, True),
    "icy-real-bonus": Case("icy-grid", _ON_REAL_ICE, True),
    "pendulum-residual": Case("pendulum-gravity"),
    "pendulum-learned": Case("pendulum-gravity", {"adapt.model": "learned"}),
    "pendulum-uncorrected": Case("pendulum-gravity", {"adapt.corrections": "none"}),
    "pendulum-real-ppo": Case("pendulum-gravity", {"adapt.model": None}),
    "pendulum-real-tuned": Case("classic", _TUNED_PENDULUM),
}


def measure(case: Case, variant: str, seed: int) -> dict[str, Any]:
    real_steps = 0
    successes: list[tuple[int, float]] = []  # real steps so far, and the success rate, at each evaluation

    def note(update: icm.Update) -> bool:
        nonlocal real_steps
        real_steps = int(update.metrics.get("adapt/real_steps", update.step))
        if (success := update.metrics.get("eval/success_rate")) is not None:
            successes.append((real_steps, success))
        return not (case.stop_at_mark and (success or 0) >= SUCCESS_MARK)

    with tempfile.TemporaryDirectory() as folder:
        agent = icm.train(seed=seed, out=folder, config=case.config, settings=case.settings, callback=note)
    model_steps = 0 if real_steps == agent.step else agent.step
    result: dict[str, Any] = {"real_steps": real_steps, "model_steps": model_steps}
    if not successes:
        return result | {"final_return": icm.evaluate(agent, FINAL_EPISODES, seed=FINAL_SEED).mean_return}
    passed = [rate >= SUCCESS_MARK for _, rate in successes]
    first = next((steps for (steps, _), has_passed in zip(successes, passed, strict=True) if has_passed), None)
    held = next((steps for index, (steps, _) in enumerate(successes) if all(passed[index:])), None)
    return result | {
        "final_success": successes[-1][1],
        "real_steps_to_mark": first,
        "real_steps_to_hold": None if case.stop_at_mark else held,
    }
