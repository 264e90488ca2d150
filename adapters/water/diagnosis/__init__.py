"""Diagnosis from sensor readings: bursts, leaks and where to put the sensors."""
