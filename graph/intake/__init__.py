"""Sources of events: the proxy, client transports, transcripts and spans."""
