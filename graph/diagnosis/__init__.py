"""Pure rules over neutral conversations."""
