"""Draws the pictures that calculations describe."""
