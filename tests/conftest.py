import functools
import gc
import os

import gymnasium as gym
import pytest
import torch
from hypothesis import HealthCheck, settings

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.setdefault("RAY_worker_niceness", "0")  # or its workers starve beside the other tests
torch.set_num_threads(1)
gc.set_threshold(50_000)  # a full collection takes a second among so many libraries
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


LONGEST = ("examples", "readings", "method", "sweep_running", "installing", "wheel", "notebook")


def pytest_collection_modifyitems(items):
    """The longest files go first, or one core would idle while the other finishes them."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in LONGEST)


@pytest.fixture(autouse=True, scope="session")
def own_state_folder(tmp_path_factory):
    """What the tests run or trust must not count as trusted by whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """No test cuts the power. A killed process loses nothing that it has handed to the system."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


def refusing_once_closed(method):
    @functools.wraps(method)
    def checked(self, *args, **kwargs):
        assert not vars(self).get("was_closed"), f"{method.__name__} was called on a closed environment"
        return method(self, *args, **kwargs)

    return checked


def mark_closed(self):
    self.was_closed = True


# Every environment without a `close` of its own now minds being closed, as real simulators do.
gym.Env.close = refusing_once_closed(mark_closed)
gym.Env.reset = refusing_once_closed(gym.Env.reset)
