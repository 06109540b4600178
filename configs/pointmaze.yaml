# PointMaze, sparse: roll to a goal that changes each episode. Needs the robotics extra.
env: {id: PointMaze_UMaze-v3, kwargs: {continuing_task: false}}  # the episode ends at the goal
total_steps: 200k
