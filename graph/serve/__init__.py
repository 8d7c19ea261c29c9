"""HTTP wiring, access control, MCP and pages."""
