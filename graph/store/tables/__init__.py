"""The current format's tables. A table that holds a record names its class in `info["record"]`."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
