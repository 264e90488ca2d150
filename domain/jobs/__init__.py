"""The rules of the queue: life cycle, admission and results."""
