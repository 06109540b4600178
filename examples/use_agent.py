"""The tutorial's last step: a trained agent in a loop of your own."""

from cellar import Cellar

import icm

agent = icm.load("cellar.safetensors")
env = Cellar()
obs, info = env.reset(seed=0)
agent.reset()
steps, done = 0, False
while not done:
    obs, reward, terminated, truncated, info = env.step(agent.act(obs))
    steps, done = steps + 1, terminated or truncated
print(f"Escaped in {steps} steps." if info["is_success"] else "Still in the cellar.")
