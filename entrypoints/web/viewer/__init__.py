"""Answers the viewer in `static/`, which shows a result on the web page and in the MCP App. It only reads."""
