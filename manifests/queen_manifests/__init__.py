"""What the documents say: manifest, receipt, lock and pins. No I/O.

The launcher loads this package at every start, so the modules it uses do without `typing` and
`dataclasses`, which take as long to import as the engine takes to hash.
"""
