# ViZDoom's My Way Home from pixels: the farthest start. Needs the vizdoom extra.
preset: doom-sparse
env: {kwargs: {start: very-sparse}}
