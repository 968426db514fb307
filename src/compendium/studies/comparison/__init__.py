"""The comparison of forecasters on the public ship records, under one fixed protocol."""

import lazy_loader

# The pipeline expects these two names of every study.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"settings": ["Settings", "load_data"]}
)
