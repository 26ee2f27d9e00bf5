"""Windows's Python under Wine, with this checkout installed in it."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PYTHON = (ROOT / ".python-version").read_text().strip()
# Wine 8 lacks the library from which Rust's wheels take their random numbers.
_PRNG = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE to, SIZE_T n) {
    return SystemFunction036(to, n);
}
"""


def install(folder: Path) -> Path:
    """Gives python.exe. Needs Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32."""

    def run(*command, **options):
        subprocess.run(command, check=True, **options)

    if not (dll := folder / "python/bcryptprimitives.dll").exists():
        conda = ["micromamba", "create", "-qy", "-c", "conda-forge", "--platform", "win-64"]
        run(*conda, "-p", dll.parent, f"python={_PYTHON}")
        compiler = ["x86_64-w64-mingw32-gcc", "-shared", "-x", "c", "-", "-ladvapi32"]
        run(*compiler, "-o", dll, input=_PRNG.encode())
    # Wine 8 aborts on the WMI queries of `platform`, which does without them if this is absent.
    (dll.parent / "DLLs/_wmi.pyd").unlink(missing_ok=True)
    uv = [sys.executable, "-m", "uv", "pip", "install", "-q", "--reinstall-package", "boros-mcp"]
    windows = ["--python-platform", "windows", "--python-version", _PYTHON]
    run(*uv, *windows, "--target", folder / "python/Lib/site-packages", ROOT)
    return folder / "python/python.exe"


def variables(folder: Path, python: Path) -> dict[str, str]:
    """Each `folder` is a Windows of its own, with its own credential store."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "SSL_"))}
    libraries = windows_path(python.parent / "Library/bin")
    return kept | {"WINEPREFIX": str(folder), "WINEDEBUG": "-all", "WINEPATH": libraries}


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")
