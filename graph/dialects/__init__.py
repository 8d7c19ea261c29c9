"""One module per wire format: bytes to a neutral conversation, usage and error."""
