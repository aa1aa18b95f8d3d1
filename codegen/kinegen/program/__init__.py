"""Programs: SymPy expressions bound to names, with loops, calls and tables around them.

A derivation is ordinary Python that runs once, over symbols. What it binds with `let` and writes
to arrays becomes a `Program`, which `emit` prints. Nothing here knows mechanics or C.
"""
