"""One loss per file. Each maps a network's outputs and named targets to `(members, rows)`.

A loss also has a `tolerance`: a smaller fall of its mean on held-out rows is no progress.
"""
