"""The built-in subjects of the graph, one module each. No SQL."""
