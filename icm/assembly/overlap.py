"""Collecting the next rollout while a second thread learns from this one. Its policy is one update old."""

import copy
from collections.abc import Callable
from typing import Any

from icm.nets.policy import Policy
from icm.rollout.collector import Collector
from icm.rollout.rollout import Rollout
from icm.rollout.storage import RolloutStorage
from icm.system.helper import Helper


class Overlap:
    """`collector` has a storage of its own, and acts with `acting`, a copy of `policy`."""

    def __init__(self, collector: Collector, acting: Policy, policy: Policy, storage: RolloutStorage) -> None:
        self._collector, self._acting, self._policy, self._storage = collector, acting, policy, storage
        self._ahead: Rollout | None = None
        self._state_before: dict[str, Any] | None = None  # the collector's, before it went ahead

    def next_rollout(self, update: int) -> Rollout:
        """It is handed over to the learner's storage."""
        own, storage = self._collector.storage, self._storage
        if self._state_before is None:
            self._acting.load_state_dict(self._policy.state_dict())
        rollout = copy.deepcopy(self._ahead or self._collector.collect(update))
        storage.fields = rollout.fields
        storage.final_obs, storage.final_memory = dict(own.final_obs), dict(own.final_memory)
        own.after_update()
        self._ahead = self._state_before = None
        return rollout

    def collect_during(self, learn: Callable[[], None], update: int) -> None:
        """The environments stay in this thread, to which a renderer may be bound."""
        self._state_before = copy.deepcopy(self._collector.state_dict())
        self._acting.load_state_dict(self._policy.state_dict())
        with (helper := Helper()).at_work():
            learning = helper.do(learn)
            self._ahead = self._collector.collect(update)
            learning.result()

    def state_dict(self) -> dict[str, Any]:
        """A resumed run collects the rollout that was ahead once more, with the same old weights."""
        now = self._collector.state_dict()
        if self._state_before is None:
            return now
        return self._state_before | {"open_bonus": now["open_bonus"], "acting": self._acting.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._collector.load_state_dict(state)
        if "acting" in state:
            self._acting.load_state_dict(state["acting"])
            self._state_before = state
