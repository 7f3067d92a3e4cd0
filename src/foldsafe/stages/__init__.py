"""The steps that recipes name. Importing this registers them all, and loads no heavy library."""

from importlib import import_module
from pkgutil import iter_modules

for module in iter_modules(__path__, prefix=f"{__name__}."):
    import_module(module.name)
