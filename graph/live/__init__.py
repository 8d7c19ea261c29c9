"""The live graph: resolver registry, schema, reachability index, reload and query limits."""
