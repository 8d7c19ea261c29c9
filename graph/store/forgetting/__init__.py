"""Removes a session or a piece of text from everywhere in a store, and keeps it from coming back."""
