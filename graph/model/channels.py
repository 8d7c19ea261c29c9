"""How turngraph's own clients tell a server which of them is asking. It grants nothing."""

CHANNEL_HEADER = "x-turngraph-channel"
CLIENT_CHANNELS = ("api", "cli", "mcp")
