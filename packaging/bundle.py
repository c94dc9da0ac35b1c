#!/usr/bin/env python3
"""Copies the conda libraries that an installed component needs, and the licences of all that it contains.

usage: bundle.py runtime|tools CONDA_PREFIX PROGRAM_DIR LIBRARY_DIR LICENCE_DIR

The runtime gets OpenSSL, and the tools whatever else the programs link.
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

# Stands in for the conda prefix, under which libraries look for configuration and modules. Only root can write here.
SAFE_PREFIX = b"/etc/redat"
OPENSSL = re.compile(rb"(libssl|libcrypto)\.so\.\d(?=\0|$)")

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


def with_private_openssl(data: bytes) -> bytes:
    """The loader knows a library by its soname, so an application that asked for its own OpenSSL could get ours.

    The new names are as long as the old, and so nothing in a file moves.
    """
    return OPENSSL.sub(rb"\1-r.so", data)


def without_prefix(data: bytes, prefix: Path) -> bytes:
    """Whoever could write to the build's folder could else run code in every process that uses the library."""
    old = os.fsencode(prefix)
    if len(old) < len(SAFE_PREFIX):
        sys.exit(f"bundle.py: the path {prefix} is too short to be replaced")
    return re.sub(re.escape(old) + rb"[^\0]*",
                  lambda text: text[0].replace(old, SAFE_PREFIX).ljust(len(text[0]), b"\0"), data)


def copy_library(name: str, prefix: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / with_private_openssl(name.encode()).decode()
    subprocess.run(["strip", "--strip-debug", "-o", target, prefix / "lib" / name], check=True)
    target.write_bytes(with_private_openssl(without_prefix(target.read_bytes(), prefix)))
    # Older versions of rpmbuild look only into executable files.
    target.chmod(0o755)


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


def packages_in(prefix: Path) -> dict[str, Package]:
    records = (json.loads(file.read_text()) for file in sorted((prefix / "conda-meta").glob("*.json")))
    return {package["name"]: package for package in records}


def openssl_in(prefix: Path) -> set[str]:
    return {(prefix / "lib" / name).resolve().name for name in ("libssl.so", "libcrypto.so")}


def bundle_runtime(prefix: Path, library_dir: Path, licence_dir: Path) -> None:
    for name in openssl_in(prefix):
        copy_library(name, prefix, library_dir)
    copy_licences(packages_in(prefix)["openssl"], prefix, licence_dir)


def bundle_tools(prefix: Path, program_dir: Path, library_dir: Path, licence_dir: Path) -> None:
    programs = list(program_dir.iterdir())
    libraries = libraries_for(programs, prefix) - openssl_in(prefix)
    for name in libraries:
        copy_library(name, prefix, library_dir)
    for program in programs:
        program.write_bytes(with_private_openssl(program.read_bytes()))

    rows = []
    for name, package in packages_in(prefix).items():
        bundled = any(f"lib/{library}" in package["files"] for library in libraries)
        if bundled and name == "rdma-core":
            sys.exit("bundle.py: a program links rdma-core, but must load the host's own")
        if bundled or name in BUILT_IN:
            copy_licences(package, prefix, licence_dir)
        if bundled or name in BUILT_IN or name == "openssl":
            rows.append(f"{name} {package['version']}: {package['license']}\n")
    (licence_dir / "INDEX").write_text("".join(rows))


if __name__ == "__main__":
    match sys.argv[1:2], [Path(word) for word in sys.argv[2:]]:
        case ["runtime"], [conda, _, libraries, licences]:
            bundle_runtime(conda, libraries, licences)
        case ["tools"], [conda, programs, libraries, licences]:
            bundle_tools(conda, programs, libraries, licences)
        case _:
            sys.exit(__doc__)
