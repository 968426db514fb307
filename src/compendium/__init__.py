"""Four papers on marine motion prediction, reproduced and tested."""

import lazy_loader

# `__init__.pyi` lists the exports. They load on first use, so the command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
