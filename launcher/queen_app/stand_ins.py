"""Three names that mypy takes from the standard library, and that a launch has no time to import.

Their modules would cost a quarter of it.
"""

__all__ = ["Enum", "Generic", "cached_property"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from enum import Enum
    from functools import cached_property
    from typing import Generic
else:
    Enum = object  # Its members stay plain constants.

    class Generic:
        __class_getitem__ = classmethod(lambda cls, _: cls)

    class cached_property:
        def __init__(self, compute):
            self.compute = compute

        def __get__(self, owner, _):
            return vars(owner).setdefault(self.compute.__name__, self.compute(owner))
