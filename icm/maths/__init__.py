"""Pure functions on tensors and arrays, and running statistics."""
