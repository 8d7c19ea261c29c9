"""The one way in: events become state, rows and log entries."""
