"""The public Python API, which `turngraph` exports."""
