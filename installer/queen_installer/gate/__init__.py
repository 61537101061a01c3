"""The one gate for root, and the only code that asks whether it is root.

Root decides once whom to be (`decide.py`), and gives up its rights for good (`drop.py`). What needs
root stays in a parent, which believes nothing that its child says (`child.py`). Where root has
nobody to become, it takes nothing that another user could have chosen (`as_root.py`).
"""
