"""The web page, the viewer that it shares with the MCP App, and the report of an investigation."""
