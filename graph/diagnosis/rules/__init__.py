"""The rules, one module per subject. `catalogue` lists them."""
