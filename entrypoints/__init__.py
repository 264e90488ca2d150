"""Commands and servers, wired to adapters by `bootstrap`."""
