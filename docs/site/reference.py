"""The API reference, with a page for each subpackage and links to the source."""

import pkgutil
from importlib import import_module

import compendium

SUBPACKAGES = (
    "ship",
    "vehicle",
    "bearings",
    "simulate",
    "optimize",
    "evaluation",
    "reporting",
    "studies",
    "pipeline",
    "logs",
)


def write_pages(source):
    (directory := source / "api").mkdir()
    lines = [
        "API reference",
        "=============",
        "",
        "These names are exported by ``compendium``. The subpackages' other names may change.",
        "",
        # Not a toctree, which Sphinx would copy, with all its sections, for every page of the site.
        " · ".join(f":doc:`{name} <{name}>`" for name in SUBPACKAGES),
        "",
    ]
    for name in compendium.__all__:
        value = getattr(compendium, name)
        if isinstance(value, type):
            lines += [f".. autoclass:: compendium.{name}", "   :members:", "   :no-index:", ""]
        else:
            lines += [f".. autofunction:: compendium.{name}", "   :no-index:", ""]
    (directory / "index.rst").write_text("\n".join([*lines, ""]), "utf-8")

    for name in SUBPACKAGES:
        package = import_module(f"compendium.{name}")
        lines = [
            ":orphan:",
            "",
            package.__name__,
            "=" * len(package.__name__),
            "",
            package.__doc__,
            "",
        ]
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            title = module.name.removeprefix(f"{package.__name__}.")
            lines += [
                title,
                "-" * len(title),
                "",
                f".. automodule:: {module.name}",
                "   :members:",
                "   :no-index:",
                "",
            ]
        (directory / f"{name}.rst").write_text("\n".join(lines), "utf-8")
