"""Team mode over HTTP."""
