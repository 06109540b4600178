# PointMaze_Large, sparse: roll to a goal that changes each episode. Needs the robotics extra.
env: {id: PointMaze_Large-v3, kwargs: {continuing_task: false}}
total_steps: 2M
