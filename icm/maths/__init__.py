"""Pure functions on tensors, and running statistics."""
