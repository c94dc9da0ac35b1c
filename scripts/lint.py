#!/usr/bin/env python3
"""Checks files with clang-format, clang-tidy and shellcheck. Run it as `./dev lint` or `./dev format`.

clang-tidy spends most of its time in the headers that all files share, so it reads the sources of a target as one
unit, as the compiler does. A clean result is remembered under a hash of all that it depends on: the sources, the
project headers that they include, the flags, the rules and the tool's version. The checkout's path is left out,
so that a fresh clone finds the results of an earlier one.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "redat" / "lint"
SOURCE_SUFFIXES = (".c", ".cpp")
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def passes(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files], check=False).returncode == 0


def project_files() -> list[Path]:
    names = output_of("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return sorted({ROOT / name for name in names.split("\0") if (ROOT / name).is_file()})


def is_shell_script(file: Path) -> bool:
    with file.open("rb") as stream:
        return re.match(rb"#!.*\b(ba)?sh\b", stream.readline(100)) is not None


def build_generated_headers() -> None:
    headers = re.findall(r"^([^/].*\.h): CUSTOM_COMMAND$", output_of("ninja", "-C", BUILD, "-t", "targets", "all"),
                         re.MULTILINE)
    if headers:
        subprocess.run(["ninja", "-C", BUILD, *headers], check=True)


def meaningful_flags(command: str) -> list[str]:
    """Keeps the flags that change what the code means. Warnings are the compiler's job."""
    flags = []
    words = iter(shlex.split(command))
    for word in words:
        if word in ("-isystem", "-include"):
            flags += [word, next(words)]
        elif word.startswith(("-I", "-D", "-U", "-std=", "-m", "-pthread")):
            flags.append(word)
    return flags


class Unit(NamedTuple):
    """Sources that are compiled together."""

    sources: tuple[Path, ...]
    flags: tuple[str, ...]


@functools.cache
def built_units() -> dict[Path, Unit]:
    units: dict[Path, Unit] = {}
    for entry in reversed(json.loads((BUILD / "compile_commands.json").read_text())):
        file = Path(entry["file"])
        names = included_names(file) if file.parent.name == "Unity" else [file]
        unit = Unit(tuple(Path(name).resolve() for name in names), tuple(meaningful_flags(entry["command"])))
        units |= dict.fromkeys(unit.sources, unit)
    return units


def unit_of(source: Path) -> Unit:
    """A source that the main build does not compile, such as an example, gets the public headers."""
    standard = "-std=gnu11" if source.suffix == ".c" else "-std=gnu++20"
    return built_units().get(source, Unit((source,), (standard, f"-I{ROOT}", f"-I{ROOT}/dat/include")))


@functools.cache
def included_names(file: Path) -> list[str]:
    return [os.fsdecode(name) for name in INCLUDE.findall(file.read_bytes())]


@functools.cache
def inputs_of(source: Path) -> frozenset[Path]:
    """The source and every project header that it may include, whatever the preprocessor's conditions."""
    folders = [Path(flag.removeprefix("-I")).resolve() for flag in unit_of(source).flags if flag.startswith(("-I", "/"))]
    folders = [folder for folder in folders if folder.is_relative_to(ROOT)]
    found, pending = {source}, [source]
    while pending:
        file = pending.pop()
        for name in included_names(file):
            for folder in (file.parent, *folders):
                header = Path(os.path.normpath(folder / name))
                if header not in found and header.is_file():
                    found.add(header)
                    pending.append(header)
    return frozenset(found)


@functools.cache
def tool_version() -> str:
    return "".join(line for line in output_of("clang-tidy", "--version").splitlines() if "version" in line)


def cache_entry(unit: Unit) -> Path:
    files = sorted(frozenset([ROOT / ".clang-tidy"]).union(*map(inputs_of, unit.sources)))
    facts = [tool_version(), *unit.flags]
    facts += [f"{file} {hashlib.sha256(file.read_bytes()).hexdigest()}" for file in files]
    return CACHE / hashlib.sha256("\n".join(facts).replace(str(ROOT), "").encode()).hexdigest()


def tidy(unit: Unit) -> bool:
    """The sources are joined, not included, since some checks look at the main file alone."""
    entry = cache_entry(unit)
    lines = [(f"{source}:{number}", text) for source in unit.sources
             for number, text in enumerate(source.read_text().split("\n"), 1)]
    with tempfile.NamedTemporaryFile("w", suffix=unit.sources[0].suffix) as joined:
        print(*(text for _, text in lines), sep="\n", file=joined, flush=True)
        result = subprocess.run(["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", joined.name, "--", "-w",
                                 f"-iquote{unit.sources[0].parent}", *unit.flags], check=False,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if result.returncode != 0:
        print(re.sub(rf"{re.escape(joined.name)}:(\d+)", lambda place: lines[int(place[1]) - 1][0], result.stdout),
              flush=True)
        return False
    if entry == cache_entry(unit):  # Nothing was edited meanwhile.
        entry.touch()
    return True


def sources_covering(files: list[Path]) -> list[Path]:
    """The sources among `files`, and for each header that those leave out, one source that includes it."""
    sources = [file for file in files if file.suffix in SOURCE_SUFFIXES]
    others = [file for file in project_files() if file.suffix in SOURCE_SUFFIXES]
    for header in (file for file in files if file.suffix == ".h"):
        user = next((source for source in sources + others if header in inputs_of(source)), None)
        if user is not None and user not in sources:
            sources.append(user)
    return sources


def tidy_all(files: list[Path], jobs: int) -> bool:
    build_generated_headers()
    CACHE.mkdir(parents=True, exist_ok=True)
    units = set(map(unit_of, sources_covering(files)))
    changed = sorted((unit for unit in units if not cache_entry(unit).exists()), key=lambda unit: -len(unit.sources))
    print(f"lint: clang-tidy on {len(changed)} of {len(units)} units; the rest passed before", flush=True)
    with ThreadPoolExecutor(jobs) as pool:
        return all(list(pool.map(tidy, changed)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2, help="clang-tidy runs at a time")
    parser.add_argument("--rewrite", action="store_true", help="apply clang-format and check nothing")
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders (default: the whole project)")
    arguments = parser.parse_args()

    known = project_files()
    files: list[Path] = []
    for path in arguments.paths or [ROOT]:
        resolved = path.resolve()
        matches = [file for file in known if file.is_relative_to(resolved)]
        if not matches:
            parser.error(f"{path} names no file of the project")
        files += [file for file in matches if file not in files]
    code = [file for file in files if file.suffix in (*SOURCE_SUFFIXES, ".h")]

    if arguments.rewrite:
        return 0 if passes(["clang-format", "-i"], code) else 1
    results = [
        passes(["clang-format", "--dry-run", "--Werror"], code),
        passes(["shellcheck", "--external-sources"], [file for file in files if is_shell_script(file)]),
        tidy_all(code, arguments.jobs),
    ]
    print("lint: passed" if all(results) else "lint: FAILED")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
