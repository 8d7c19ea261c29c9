"""Keeps the store within limits of count, bytes and age, tier by tier."""
