"""Connections to an application, and what may be believed about its project."""
