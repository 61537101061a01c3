"""What the documents say: manifest, receipt, lock and pins. No I/O.

The launcher loads this package at every start, so the modules it uses do without `typing`, `re`
and `json`, which take longer to import than the engine takes to hash.
"""
