"""Use cases: the only domain code that names ports, and only in annotations."""
