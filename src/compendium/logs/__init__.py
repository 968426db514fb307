"""From a user's file or a public record to a checked, evenly sampled table."""

import lazy_loader

# `__init__.pyi` lists the exports. Listing or fetching the records does not import pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
