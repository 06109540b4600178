"""The learners beside the curious policy, how they share the steps, and the judge that picks the agent."""
