"""panda-gym, with episodes that follow from their seed alone."""

from typing import Any

import gymnasium as gym
import numpy as np


class TidyPanda(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Bullet remembers contacts across a reset, so each episode starts from the world as it was built."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        task: Any = env.unwrapped
        self._sim = task.sim
        self._built = task.sim.save_state()
        self._bodies = task.sim.physics_client.getNumBodies()
        space = env.observation_space
        if isinstance(space, gym.spaces.Dict) and space.get("observation") == task.observation_space["observation"]:
            # A tumbling object turns faster than the declared bound of 10.
            unbounded = gym.spaces.Box(-np.inf, np.inf, space["observation"].shape, np.float32)
            self.observation_space = gym.spaces.Dict({**space.spaces, "observation": unbounded})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        bullet = self._sim.physics_client
        if bullet.getNumBodies() == self._bodies:  # else the saved state is another world's
            # Restoring a state keeps the contacts. They are only dropped once the bodies are seen to be apart.
            for body in map(bullet.getBodyUniqueId, range(self._bodies)):
                bullet.resetBasePositionAndOrientation(body, (0, 0, 10 * body), (0, 0, 0, 1))
            bullet.performCollisionDetection()
            self._sim.restore_state(self._built)
        return self.env.reset(seed=seed, options=options)
