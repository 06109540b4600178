"""A kernel may round differently in the process that compiled it. Then a first run could not be resumed exactly."""

import os

from tests.support import SMALL_FLAGS, cli_process, outcome

EVERYTHING = (
    *("policy={memory: lstm, distribution: beta, hidden: [16]}", "env.success_return=-2000"),
    *("env.max_episode_steps=20", "guidance.priors={truncated: {alpha: 2, beta: 3}}", "curiosity.kind=none"),
)


def test_a_run_is_the_same_with_fresh_kernels_and_with_cached_ones(tmp_path):
    flags = [*SMALL_FLAGS, *(word for setting in EVERYTHING for word in ("--set", setting))]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for name in ("fresh", "cached"):
        run = cli_process(
            "train", "--env", "Pendulum-v1", "--steps", 512, "--out", tmp_path / name, *flags, env=environment
        )
        assert ("Compiling" in run.communicate()[1]) == (name == "fresh")
    assert outcome(tmp_path / "fresh") == outcome(tmp_path / "cached")
