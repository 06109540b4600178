# ViZDoom's My Way Home from pixels: one far start. Needs the vizdoom extra.
env: {id: MyWayHome-v0, kwargs: {start: sparse}}
total_steps: 1M
