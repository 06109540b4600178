# For `adapt`: ice that the model lacks blocks the shortest path, and the penalty leads round it.
preset: classic
env: {id: IcyGrid-v0, normalize_reward: false, coordinates: [env.x, env.y]}
total_steps: 60k
rollout: {num_steps: 512}
# Each new penalty closes the path that the policy knows, so it must keep exploring. In the model, that is cheap.
ppo: {epochs: 4, mini_batch_num: 4, lr: 3.0e-3, entropy_coef: 0.1}
curiosity: {kind: constant, episodic: first_visit, scale: 0.02}
adapt:
  model: IcyGrid-v0
  model_kwargs: {ice: false}
  corrections: [penalty]
  every_steps: 4096
  threshold: 0.5
  radius: 0.5
  penalty: 1.5  # more than the goal pays
evaluation:  # all ten starts
  starts: [{state: [0, 2]}, {state: [0, 3]}, {state: [0, 4]}, {state: [0, 5]}, {state: [0, 6]},
           {state: [1, 2]}, {state: [1, 3]}, {state: [1, 4]}, {state: [1, 5]}, {state: [1, 6]}]
