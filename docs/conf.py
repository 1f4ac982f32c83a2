"""sphinx-build docs site"""

from importlib import metadata

project = "art-cl"
release = metadata.version("art-cl")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx_click"]
html_theme = "furo"
html_title = f"art-cl {release}"
html_static_path = ["_static"]
html_css_files = ["wide.css"]
html_show_copyright = False
smartquotes = False  # they would turn the two hyphens of a flag into a dash
myst_heading_anchors = 3
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_default_options = {"exclude-members": "model_config, model_post_init"}


def examples_as_code(app, context, lines):
    lines[:] = [f"| ``{line[2:]}``" if line.startswith("| art-cl") else line for line in lines]


def setup(app):
    app.connect("sphinx-click-process-description", examples_as_code)
