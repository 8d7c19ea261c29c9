"""Points another program at the proxy for `turngraph run`, without editing any of its files."""
