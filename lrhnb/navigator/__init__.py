"""Reflection during generation, and its evaluation."""
