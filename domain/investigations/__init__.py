"""Investigations: runs under a lease, the evidence that they gather, and the gate before a report."""
