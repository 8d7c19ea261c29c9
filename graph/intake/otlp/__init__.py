"""Reads OpenTelemetry trace exports, and turns their model and tool spans into events."""
