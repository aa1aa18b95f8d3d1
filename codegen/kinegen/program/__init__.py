"""Programs: SymPy expressions bound to temporaries, with loops, calls and tables around them.

A derivation is ordinary Python that runs once, over symbols. What it binds with `let` and writes
to arrays becomes a `Program`. A back end needs only `statements` and `operands` to walk one.
Nothing here knows mechanics or C.
"""
