"""Making and stepping environments, and reading their spaces. Importing this registers the built-in tasks."""

import gymnasium

gymnasium.register("DeepSea-v0", "icm.envs.tasks.deepsea:DeepSea")
gymnasium.register("OpenFrozenLake-v0", "icm.envs.tasks.open_lake:open_lake", max_episode_steps=22)
gymnasium.register("IcyGrid-v0", "icm.envs.tasks.icy_grid:IcyGrid", max_episode_steps=50)
gymnasium.register("MyWayHome-v0", "icm.envs.tasks.my_way_home:MyWayHome", max_episode_steps=2100 // 4)
