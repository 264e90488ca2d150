"""The PostgreSQL store, for teams. Needs the extra `postgres`."""
