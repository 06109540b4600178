import pytest
import threadpoolctl
import torch

import icm
from icm import RunError
from tests.support import DEEPSEA_COUNT, DEEPSEA_ICM, ENGINES, SMALL, outcome, rows, summary, trainer_for
from tests.tiny_envs import Counter, Faulty, Masked, Recall

PLAIN = {"curiosity.kind": "none", "env.normalize_reward": False, "env.normalize_obs": False}


@pytest.mark.parametrize("use_gae", [True, False])
@pytest.mark.parametrize(("ending", "target"), [("truncated", 10), ("terminated", 1), ("both", 1)])
def test_the_target_bootstraps_from_the_true_final_observation(ending, target, use_gae):
    settings = PLAIN | {"rollout.gamma": 0.9, "rollout.use_gae": use_gae, "policy.hidden": []}
    with trainer_for(lambda: Counter(length=1, ending=ending), settings) as trainer:
        trainer.policy.critic[0].weight.data.fill_(10)  # the final observation is 1, and the first is 0
        trainer.update()
        assert trainer.storage.returns[:-1].flatten().tolist() == pytest.approx([target] * 64)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_critic_learns_the_true_values(engine):
    settings = PLAIN | {"engine": engine, "rollout.gamma": 0.5, "ppo.lr": 0.02, "ppo.epochs": 5, "total_steps": 2000}
    with trainer_for(Counter, settings) as trainer:
        while not trainer.progress.finished:
            trainer.update()
        values = trainer.policy.critic(torch.tensor([[0.0], [1.0], [2.0]]))
    assert values.flatten().tolist() == pytest.approx([1.75, 1.5, 1.0], abs=0.02)


@pytest.mark.parametrize(("num_envs", "subprocesses"), [(1, False), (3, False), (2, True)])
def test_no_stored_step_is_a_reset_and_observations_are_copied(num_envs, subprocesses):
    settings = {"rollout.num_steps": 12, "env.num_envs": num_envs, "env.subprocesses": subprocesses}
    with trainer_for(Counter, settings) as trainer:
        rollout = trainer.collector.collect(0)
        obs, next_obs, _ = trainer.storage.icm_tuple()
        episodes = trainer.collector.finished_episodes(rollout, 0)
    assert obs["vector"].view(12, num_envs).T.tolist() == [[0, 1, 2] * 4] * num_envs
    assert next_obs["vector"].view(12, num_envs).T.tolist() == [[1, 2, 3] * 4] * num_envs
    assert [(e.env, e.length, e.episode_return) for e, _ in episodes] == [(env, 3, 3) for env in range(num_envs)] * 4


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("steps", [65, 2])
def test_a_minibatch_of_one_and_equal_advantages_leave_finite_weights(engine, steps):
    settings = {"engine": engine, "rollout.num_steps": steps, "curiosity.batch_size": 64}
    with trainer_for(lambda: Counter(length=1, reward=0.0), settings | {"curiosity.scale": 0}) as trainer:
        assert len(list(trainer.storage.minibatch_rows())[-1]) == 1
        for _ in range(3):
            trainer.update()
        assert all(parameter.isfinite().all() for parameter in trainer.policy.parameters())


def test_the_clipped_bonus_is_added_after_the_reward_is_weighed_and_before_returns():
    curiosity = {"scale": 1e6, "normalize": "none", "clip": 0.5, "extrinsic_weight": 0.25, "decay": 0}
    with trainer_for(Counter, {"curiosity": curiosity, "env.normalize_reward": False, "rollout.gamma": 0}) as trainer:
        trainer.update()
        update = trainer.update()
        assert trainer.storage.returns[:-1].flatten().tolist() == pytest.approx([0.75] * 64)
    assert update.metrics["curiosity/bonus_clip_fraction"] == 1
    # The first of these episodes began in the rollout before.
    assert {(episode.episode_return, episode.intrinsic_return) for episode in update.episodes} == {(3, 1.5)}


@pytest.mark.parametrize("engine", ENGINES)
def test_weights_depend_on_the_seed_and_the_bonus_and_nothing_else(tmp_path, engine):
    def train(name, seed=0, config=None, **settings):
        icm.train("CartPole-v1", 400, seed, tmp_path / name, SMALL | {"engine": engine} | settings, config=config)
        torch.rand(1)
        return outcome(tmp_path / name)

    first = train("first")
    assert first == train("again")
    off = train("off", config="classic", curiosity={"kind": "none"})
    scale_zero = train("zero", config="classic", curiosity={"scale": 0})
    assert off[0] == scale_zero[0]
    assert len({first[0], off[0], train("other", seed=1)[0]}) == 3


def test_subprocesses_change_nothing(tmp_path):
    ways = {"together": {}, "apart": {"subprocesses": True}, "in uneven groups": {"subprocesses": True, "workers": 2}}
    for name, way in ways.items():
        icm.train(Masked, 600, 0, tmp_path / name, SMALL | {"env": {"num_envs": 3} | way})
    assert len({outcome(tmp_path / name) for name in ways}) == 1


def test_neighbouring_seeds_share_no_environment_seed():
    envs = []
    for seed in (0, 1):
        with trainer_for(lambda: envs.append(Counter()) or envs[-1], {"seed": seed, "env.num_envs": 4}) as trainer:
            trainer.update()
    seeds = [seed for env in envs for seed in env.seeds]
    assert len(set(seeds)) == len(seeds) == 8 * 22


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan obs", "observation 'obs' is not finite: nan"),
        ("inf reward", "reward is not finite: inf"),
        ("exit", "SystemExit"),
    ],
)
def test_a_fault_of_the_environment_stops_the_run_with_a_whole_checkpoint(tmp_path, engine, fault, message):
    with pytest.raises(RunError, match=f"At step 100: .*{message}"):
        icm.train(lambda: Faulty(fault), 500, 0, tmp_path, SMALL | {"engine": engine})
    assert (summary(tmp_path)["status"], icm.load(tmp_path).step) == ("failed", 64)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_loss_that_overflows_is_named(tmp_path, engine):
    with pytest.raises(RunError, match=r"At step 64: ppo/\w+ is (nan|inf)"):
        icm.train(lambda: Counter(reward=1e30), 500, 0, tmp_path, SMALL | PLAIN | {"engine": engine})


def test_a_run_keeps_to_its_threads_and_then_gives_them_back(tmp_path):
    seen = []

    def count(update):
        seen.append({torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())})

    torch.set_num_threads(2)
    try:
        icm.train("CartPole-v1", 64, 0, tmp_path, SMALL, callback=count)
        assert (seen, torch.get_num_threads()) == ([{1}], 2)
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("preset", "kind", "solves"),
    [(DEEPSEA_ICM, "icm", True), *((DEEPSEA_COUNT, kind, kind != "none") for kind in ("count", "icm", "none"))],
)
def test_curiosity_solves_deepsea_and_plain_ppo_does_not(tmp_path, preset, kind, solves):
    settings = {"env.kwargs.size": 12, "curiosity.kind": kind}
    icm.train(config=preset, steps=60_000, out=tmp_path, settings=settings, callback=lambda u: u.mean_return < 0.9)
    assert summary(tmp_path)["mean_return"] >= 0.9 if solves else summary(tmp_path)["mean_return"] < 0.1


@pytest.mark.parametrize(
    ("settings", "solves"),
    [
        ({"policy.memory": "gru"}, True),
        ({"policy.memory": "lstm"}, True),
        ({"env.frame_stack": 5}, True),
        ({}, True),
        ({"policy.memory": "none"}, False),
    ],
)
def test_recalling_a_cue_takes_memory(tmp_path, settings, solves):
    learning = {"rollout.num_steps": 64, "env.num_envs": 4, "ppo.epochs": 4, "ppo.lr": 3e-3}
    agent = icm.train(Recall, 6000 if settings else 10_000, 0, tmp_path, SMALL | learning | settings)
    score = icm.evaluate(agent, 60).mean_return
    assert score == 1 if solves else score < 0.7


def test_visits_hold_every_step_at_the_place_it_was_taken_from(tmp_path):
    icm.train(Counter, 60, 0, tmp_path, SMALL | {"rollout.num_steps": 30, "env.coordinates": ["obs.0", "env.length"]})
    cells = [(row["step"], row["x"], row["y"], row["visits"]) for row in rows(tmp_path / "visits.csv")]
    assert cells == [(step, x, "3", "10") for step in ("30", "60") for x in "012"]
