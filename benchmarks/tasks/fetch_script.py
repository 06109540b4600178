"""A script for FetchPickAndPlace: move over the block, lower the open gripper, close it, and carry the block away."""

import numpy as np

HOVER, NEAR, CLOSED, GAIN = 0.05, 0.012, 0.055, 10.0


def scripted(obs: dict[str, np.ndarray]) -> np.ndarray:
    to_block, opening = obs["observation"][6:9], obs["observation"][9:11].sum()
    if np.linalg.norm(to_block) > 2 * NEAR or (np.linalg.norm(to_block) > NEAR and opening > CLOSED):
        move, grip = to_block + np.array([0, 0, HOVER * (np.linalg.norm(to_block[:2]) > NEAR)]), 1.0
    else:
        move, grip = to_block if opening > CLOSED else obs["desired_goal"] - obs["achieved_goal"], -1.0
    return np.append(GAIN * move, grip).clip(-1, 1)
