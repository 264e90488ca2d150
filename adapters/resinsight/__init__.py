"""ResInsight over its gRPC interface. `files`, `output` and `processes` import without rips."""
