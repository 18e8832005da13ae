"""Making a package's entry points visible, as installing it would, for one test."""

import sys
import tomllib

from tests.support import CHECKOUT, write

EXAMPLE = CHECKOUT / "examples/plugin"


def install(monkeypatch, folder, module, code, entry_points):
    write(folder / f"{module}.py", code)
    listed = "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
        for group, points in entry_points.items()
    )
    write(folder / f"{module}-1.dist-info/METADATA", f"Name: {module}\nVersion: 1\n")
    write(folder / f"{module}-1.dist-info/entry_points.txt", listed)
    monkeypatch.syspath_prepend(folder)
    sys.modules.pop(module, None)
    return folder


def install_example(monkeypatch, folder):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    code = (EXAMPLE / "example_plugin.py").read_text()
    return install(monkeypatch, folder, "example_plugin", code, project["entry-points"])
