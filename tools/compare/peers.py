"""Finds the installations of UCX and libfabric, newest first."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from programs import Environment, Failure, output_of


@dataclass(frozen=True)
class Peer:
    version: str
    program: str
    settings: Environment


def distinct(peers: list[Peer]) -> list[Peer]:
    by_version = {peer.version: peer for peer in peers}
    return sorted(by_version.values(), key=lambda peer: [int(part) for part in peer.version.split(".")], reverse=True)


def version_in(command: list[str], pattern: str, settings: Environment) -> str:
    found = re.search(pattern + r"\s*(\d+(?:\.\d+)+)", output_of(command, settings))
    if not found:
        raise Failure(f"{command[0]} printed no version")
    return found[1]


def find_ucx(prefixes: list[Path]) -> list[Peer]:
    programs = [shutil.which("ucx_perftest", path=folder) for folder in (None, *(prefix / "bin" for prefix in prefixes))]
    return distinct([Peer(version_in([str(Path(program).with_name("ucx_info")), "-v"], "[Vv]ersion:?", {}), program, {})
                     for program in programs if program])


def find_libfabric(prefixes: list[Path]) -> list[Peer]:
    """conda-forge has the library alone. Its ABI is stable, so the system's programs run on it."""
    program, info = shutil.which("fi_pingpong"), shutil.which("fi_info")
    if not program or not info:
        return []
    libraries = [{"LD_LIBRARY_PATH": str(prefix / "lib")} for prefix in prefixes if (prefix / "lib/libfabric.so.1").exists()]
    return distinct([Peer(version_in([info, "--version"], "libfabric:", settings), program, settings)
                     for settings in ({}, *libraries)])
