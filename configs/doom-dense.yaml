# ViZDoom's My Way Home from pixels: 17 starts, any facing. Needs the vizdoom extra.
preset: doom-sparse
env: {kwargs: {start: dense}}
