"""Griffe extension for the API reference: one docstring entry for each parameter.

For a numpydoc entry such as `baseline, prob`, Griffe shows the first parameter's type and default
for all of them.
"""

import re

import griffe

_SHARED_ENTRY = re.compile(r"^(\w+(?:, \*{0,2}\w+)+)((?: : .*)?(?:\n    .*)+)", re.MULTILINE)


class SplitParameters(griffe.Extension):
    """Repeat a shared entry for each of its names."""

    def on_instance(self, *, obj: griffe.Object, **kwargs: object) -> None:
        """Rewrite the docstring before it is parsed."""
        if obj.docstring:
            obj.docstring.value = _SHARED_ENTRY.sub(
                lambda entry: "\n".join(name + entry[2] for name in entry[1].split(", ")),
                obj.docstring.value,
            )
