"""Scenarios and sensor placements as project data: what a write would save, and comparing two scenarios."""
