"""Record an LLM agent's runtime and query it as one GraphQL graph."""
