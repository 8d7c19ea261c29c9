"""Reads the transcripts that agents keep on disk, and turns them into events."""
