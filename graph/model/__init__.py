"""Events, records and the neutral conversation. No I/O."""
