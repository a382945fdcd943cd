"""The manual as a site: `make docs`."""

project = "sktre"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme, html_title, html_show_copyright = "furo", "sktre", False
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 2
default_role = "code"
numpydoc_show_class_members = False
autodoc_typehints, autodoc_member_order = "none", "bysource"
_INHERITED_PLUMBING = ["get_metadata_routing", "set_output"]
_INHERITED_PLUMBING += [f"set_{name}_request" for name in ("fit", "predict", "score", "transform")]
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,TransformerMixin,Module,Warning,tuple",
    "exclude-members": ",".join(_INHERITED_PLUMBING),
}
