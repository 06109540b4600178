"""Stable-Baselines3's own PPO, with curiosity: `python with_sb3.py [STEPS]`. It needs the `sb3` extra."""

import sys

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

from icm.sb3 import CuriosityCallback

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
model = PPO("MlpPolicy", gym.make("icm.envs:DeepSea-v0", size=14), seed=0)
curiosity = CuriosityCallback()
model.learn(steps, callback=curiosity)

model.save("deepsea-ppo")
torch.save(curiosity.state_dict(), "deepsea-curiosity.pt")
print(f"Mean return: {evaluate_policy(model, model.get_env())[0]:.2f}")
