"""Hatch metadata hook that stops an install on an unsupported Python, before nutpie is compiled."""

import shlex
import sys

from hatchling.metadata.plugin.interface import MetadataHookInterface


class PythonVersionHook(MetadataHookInterface):
    """Explain `requires-python`: pip gives no remedy, and uv ignores its upper bound."""

    def update(self, metadata: dict[str, object]) -> None:
        """Exit with the install command if the interpreter is newer than Python 3.14."""
        major, minor = sys.version_info[:2]
        if (major, minor) > (3, 14):
            sys.exit(
                f"bayesmodels requires Python 3.14: nutpie and h5py have no wheels for "
                f"{major}.{minor}.\nThis command installs it with Python 3.14, in the "
                f"checkout's .venv (`pip install uv` provides uv):\n\n"
                f"    uv sync --no-dev --project {shlex.quote(self.root)}\n"
            )
