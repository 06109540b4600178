"""One episode's readings, a step at a time. They are those of `Readings.extend`, in far fewer NumPy calls."""

import numpy as np

from icm.envs.spaces.readings import Readings
from icm.envs.spaces.tries import RecentTries

KEPT_LOOKS = 1024  # replayed routes meet the same observations again and again


class Reader:
    def __init__(self, readings: Readings, action_size: int) -> None:
        self._readings, self._slots, self._action_size = readings, Readings(readings.slots), action_size
        self._looks: dict[bytes, tuple[float, list[np.ndarray]]] = {}
        self.clear()

    @property
    def state(self) -> np.ndarray:
        """As `Readings.extend` would have it."""
        if not self._tries:
            return self._recalled
        recalled = self._recalled[:, 1 : 1 + len(self._slots.slots)]
        return np.hstack([[[self._has_begun]], recalled, self._tries.history, [[self._choice]]], dtype=np.float32)

    def clear(self) -> None:
        self._recalled = np.zeros((1, self._slots.state_size(self._action_size)), np.float32)
        self._tries = RecentTries(len(self._readings.tries[0].actions)) if self._readings.tries else None
        self._has_begun, self._choice = False, 0

    def push(self, frame: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        readings, flags = self._readings, []
        if readings.maps or readings.named or readings.tries:
            mark, views = self._look([frame[name] for name in ("vector", "codes") if name in frame])
            flags = [self._tries.push(mark, (self._choice + 1) * self._has_begun), *views] if self._tries else views
        self._has_begun = True
        if readings.slots:
            rows, self._recalled = self._slots.extend(np, {n: part[None] for n, part in frame.items()}, self._recalled)
            frame = {name: part[0] for name, part in rows.items()}
        if not flags:
            return frame
        return frame | {"codes": np.concatenate([frame["codes"], *flags] if "codes" in frame else flags)}

    def note(self, action: np.ndarray) -> None:
        if self._readings.slots:
            self._recalled = self._slots.with_action(np, self._recalled, action.reshape(1, -1))
        if self._tries:
            self._choice = int(action.item())

    def _look(self, parts: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        """What depends on the present alone: its mark, and its views."""
        if (key := b"".join([part.tobytes() for part in parts])) not in self._looks:
            if len(self._looks) == KEPT_LOOKS:
                self._looks.clear()
            present, tries = np.concatenate(parts, dtype=np.float32)[None], self._readings.tries
            views = [flags[0].view(np.uint8) for flags in self._readings.views(np, present)]
            self._looks[key] = tries[0].marks(np, present).item() if tries else 0, views
        return self._looks[key]
