"""The learners beside the curious policy, the judge that picks the agent among them all, and how they share the steps."""
