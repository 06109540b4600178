"""Making and stepping environments, reading their spaces, and the built-in tasks."""
