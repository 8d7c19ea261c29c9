"""Builders and a scripted provider, for the demo and for tests."""
