import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import icm
from tests.support import ROOT, SMALL, cli
from tests.tiny_envs import Masked, Sampled

MOVING = SMALL | {"ppo.lr": 0.02}  # far enough from the start for actions to depend on observations


def exported(tmp_path, env, settings):
    agent = icm.train(env, 128, 0, tmp_path, MOVING | settings)
    result = cli("export", tmp_path, "--onnx", tmp_path / "policy.onnx")
    assert result.exit_code == 0, result.stderr
    return agent, onnxruntime.InferenceSession(tmp_path / "policy.onnx")


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_box_is_one_batched_input_and_the_action_is_the_first_output(tmp_path, env):
    agent, session = exported(tmp_path, env, {})
    batch = np.random.default_rng(0).normal(0, 0.5, (50, *agent.observation_space.shape)).astype(np.float32)
    (only_input,) = session.get_inputs()
    for rows in (batch, batch[:1]):
        np.testing.assert_allclose(
            session.run(None, {only_input.name: rows})[0], [agent.act(obs) for obs in rows], atol=1e-4
        )
    assert len(np.unique(session.run(None, {"obs": batch})[0])) > 1
    assert str(ROOT).encode() not in (tmp_path / "policy.onnx").read_bytes()


@pytest.mark.parametrize("memory", ["gru", "lstm"])
def test_dict_observations_nested_actions_frames_and_memory(tmp_path, memory):
    observations = spaces.Dict(
        camera=spaces.Box(0, 255, (9, 8, 3), np.uint8),
        cell=spaces.Discrete(90, start=-2),
        note=spaces.Text(3),
        speed=spaces.Box(990, 1010, ()),
    )
    actions = spaces.Dict(gear=spaces.MultiDiscrete([2, 4], start=[1, -1]), push=spaces.Box(2, 5, (2,)))
    settings = {"policy": {"memory": memory, "previous_action": True, "image_features": 8}, "env.frame_stack": 2}
    agent, session = exported(tmp_path, lambda: Sampled(observations, actions), settings)
    state, before = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32), None
    for _ in range(8):
        obs = observations.sample()
        inputs = {f"obs.{key}": np.stack([(before or obs)[key], obs[key]])[None] for key in ("camera", "cell", "speed")}
        notes = [list(one["note"].encode().ljust(3, b"\0")) for one in (before or obs, obs)]
        inputs["obs.note"] = np.array([notes], np.uint8)
        gear, push, state = session.run(["action.gear", "action.push", "next_memory"], inputs | {"memory": state})
        action, before = agent.act(obs), obs
        np.testing.assert_array_equal(gear[0], action["gear"])
        np.testing.assert_allclose(push[0], action["push"], atol=1e-3)


def test_a_policy_trained_with_masks_takes_one(tmp_path):
    _, session = exported(tmp_path, Masked, {})
    inputs = {"obs": np.zeros((5, 3), np.float32), "action_mask": np.eye(5, dtype=bool)}
    assert session.run(None, inputs)[0].tolist() == [0, 1, 2, 3, 4]
