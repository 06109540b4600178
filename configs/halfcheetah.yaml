# HalfCheetah-v5: run. The reward is dense, so the bonus is gone after 30% of the run. Needs the mujoco extra.
preset: hopper
env: {id: HalfCheetah-v5}
rollout: {gamma: 0.98, gae_lambda: 0.9}
