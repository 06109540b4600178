"""The bonus in a loop of your own, here REINFORCE on DeepSea: `python plain_loop.py`."""

import gymnasium as gym
import numpy as np
import torch

import icm

SIZE, EPISODES, ROUNDS = 12, 30, 80  # an episode has SIZE steps

env, rng = gym.make("icm.envs:DeepSea-v0", size=SIZE), np.random.default_rng(0)
curiosity = icm.IntrinsicReward(env.observation_space, env.action_space)
logits = torch.zeros(SIZE * SIZE, requires_grad=True)  # of action 1, for each cell of the grid
optimizer = torch.optim.Adam([logits], lr=0.1)

for number in range(1, ROUNDS + 1):
    chances, rows = logits.sigmoid().tolist(), []
    for _ in range(EPISODES):
        obs, _ = env.reset()
        for step in range(SIZE):
            action = int(rng.random() < chances[obs.argmax()])
            next_obs, reward, *_ = env.step(action)
            rows.append((obs, action, next_obs, step == 0, reward))
            obs = next_obs

    obs, actions, next_obs, is_first, rewards = (  # each [T, N, ...], with N = 1
        torch.tensor(np.array(column))[:, None] for column in zip(*rows, strict=True)
    )
    bonus = curiosity.compute(obs, actions, next_obs, is_first, rewards=rewards)
    curiosity.update(obs, actions, next_obs, is_first)

    returns = (rewards + bonus).view(EPISODES, SIZE).flip(1).cumsum(1).flip(1)
    policy = torch.distributions.Bernoulli(logits=logits[obs.flatten(1).argmax(1)])
    loss = -(policy.log_prob(actions.flatten().float()) * (returns - returns.mean(0)).flatten()).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if number % 10 == 0:
        print(f"{number * len(rows):,} steps: mean return {rewards.sum() / EPISODES:.2f}")
