"""A trained policy in use: acting, evaluating, playing, exporting and collecting."""
