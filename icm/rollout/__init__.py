"""From the environments into the storage, and out of it as one value."""
