"""In-memory adapters, for tests and for trying the services from Python."""
