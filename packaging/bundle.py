#!/usr/bin/env python3
"""Copies the conda libraries that the installed programs need, and the licences of all that they contain.

usage: bundle.py CONDA_PREFIX PROGRAM_DIR LIBRARY_DIR LICENCE_DIR
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

# Compiled in, so no library names them.
BUILT_IN = {"cli11", "libboost-headers", "libgcc", "libstdcxx", "nlohmann_json"}

Package = dict[str, Any]


def needed_by(file: Path) -> list[str]:
    dynamic = subprocess.run(["readelf", "-d", file], check=True, capture_output=True, text=True,
                             env={**os.environ, "LC_ALL": "C"}).stdout
    return re.findall(r"Shared library: \[(.*)\]", dynamic)


def libraries_for(programs: list[Path], prefix: Path) -> set[str]:
    """The rest are the C library's or redat's own."""
    found: set[str] = set()
    unread = list(programs)
    while unread:
        for name in needed_by(unread.pop()):
            if name not in found and (prefix / "lib" / name).exists():
                found.add(name)
                unread.append(prefix / "lib" / name)
    return found


def copy_licences(package: Package, prefix: Path, folder: Path) -> None:
    shipped = Path(package["extracted_package_dir"]) / "info/licenses"
    files = {file.relative_to(shipped): file for file in shipped.rglob("*") if file.is_file()}
    files |= {Path(name).relative_to("share/licenses"): prefix / name
              for name in package["files"] if name.startswith("share/licenses/")}
    if not files:
        sys.exit(f"bundle.py: no licence of {package['name']} is in {shipped}. If micromamba's cache was cleaned, "
                 f"remove {prefix} and build again.")
    for name, file in files.items():
        target = folder / package["name"] / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


def main(prefix: Path, program_dir: Path, library_dir: Path, licence_dir: Path) -> None:
    libraries = libraries_for(list(program_dir.iterdir()), prefix)
    for name in libraries:
        library_dir.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "--strip-debug", "-o", library_dir / name, prefix / "lib" / name], check=True)
        # Older versions of rpmbuild look only into executable files.
        (library_dir / name).chmod(0o755)

    rows = []
    for record in sorted((prefix / "conda-meta").glob("*.json")):
        package: Package = json.loads(record.read_text())
        bundled = any(f"lib/{name}" in package["files"] for name in libraries)
        if bundled and package["name"] == "rdma-core":
            sys.exit("bundle.py: a program links rdma-core, but must load the host's own")
        if bundled or package["name"] in BUILT_IN:
            copy_licences(package, prefix, licence_dir)
            rows.append(f"{package['name']} {package['version']}: {package['license']}\n")
    (licence_dir / "INDEX").write_text("".join(rows))


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
