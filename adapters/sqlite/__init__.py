"""The SQLite store: the default, which needs no set-up."""
