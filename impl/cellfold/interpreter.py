"""Start another interpreter that imports the same code as this one."""

import json
import sys

_BOOT = (
    "import json, runpy, sys; sys.path[:] = json.loads(sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def python_command(module: str, *arguments: str) -> list[str]:
    """The command that runs a module. The user's script is not imported, so needs no guard."""
    path = json.dumps([str(entry) for entry in sys.path])
    return [sys.executable, "-P", "-c", _BOOT, path, module, *arguments]
