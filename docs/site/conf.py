"""Sphinx settings for `make site`."""

project = html_title = "Marine Motion Compendium"
author = project_copyright = "The Marine Motion Compendium authors"
extensions = [
    "myst_nb",
    "sphinx-mathjax-offline",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
]
myst_enable_extensions = ["dollarmath", "colon_fence"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # The stored outputs are the published ones.
default_role = "literal"
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
# Equations in docstrings are plain text, whose bars and indentation docutils may not parse.
suppress_warnings = ["docutils"]
html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = False


def setup(app):
    def skip_member(app, scope, name, *_):
        # scikit-learn generates these methods, with links into its own manual.
        return (name.startswith("set_") and name.endswith("_request")) or None

    # It only copies static files, but does not declare that it is safe on several cores.
    mathjax = app.extensions["sphinx-mathjax-offline"]
    mathjax.parallel_read_safe = mathjax.parallel_write_safe = True
    app.connect("autodoc-skip-member", skip_member)
