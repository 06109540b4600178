"""Encoders, action distributions, memory, and the actor-critic that joins them."""
