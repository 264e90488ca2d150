"""The files that callers name."""
