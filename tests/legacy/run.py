#!/usr/bin/python3 -B
"""Runs Debian's unmodified DAT programs (dapl2-utils) on an installed redat."""

import argparse
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cases import CASES
from harness import Bench, Failure, Side

STOCK = Path("/usr/lib") / sys.implementation._multiarch
STOCK_REGISTRY = (STOCK / "libdat2.so.2").resolve()


def address_of(interface):
    words = subprocess.check_output(["ip", "-4", "-o", "addr", "show", "dev", interface], text=True).split()
    return words[words.index("inet") + 1].split("/")[0]


def setups(libraries, scratch):
    """Maps each setup's name to its server's side, its client's side and the server's interface."""
    registry, provider = ((libraries / name).resolve() for name in ("libdat2.so.2", "libredat.so.2"))
    installed = {"LD_LIBRARY_PATH": str(libraries)}
    netdev = os.environ.get("REDAT_TEST_NETDEV", "ib0")

    def ours(adapter, launcher=()):
        return Side(adapter, {**installed, "XDG_CONFIG_HOME": str(scratch)}, {registry, provider}, list(launcher))

    def under_stock_registry(name, device, options):
        conf = scratch / f"{name}.conf"
        conf.write_text(f'{name} u2.0 nonthreadsafe default {provider} redat.1.0 "{device} 0" "{options}"\n')
        return Side(name, {"DAT_OVERRIDE": str(conf)}, {STOCK_REGISTRY, provider})

    def both(side, interface):
        return side, side, interface

    def across_veth(adapter):
        return ours(adapter), ours(adapter, ["ip", "netns", "exec", "right"]), "veth0"

    def on_stock_line(manager, library, device, under_stock):
        """The client of dtest opens the name that its server has, so both sides of a mixed pair read one line."""
        conf = scratch / f"{manager}.conf"
        conf.write_text(f'site u2.0 nonthreadsafe default {library} dapl.2.0 "{device}" ""\n')

        def side(settings, *mapped):
            return Side("site", {"DAT_OVERRIDE": str(conf), **settings}, set(mapped), has_counters=False)

        stock = side(under_stock, STOCK_REGISTRY, (STOCK / library).resolve())
        alone, mixed = (side({**installed, **more}, registry, provider) for more in ({}, under_stock))
        return {
            manager: both(alone, "ib0"),
            f"{manager}_stock_client": (mixed, stock, "ib0"),
            f"{manager}_stock_server": (stock, mixed, "ib0"),
            f"{manager}_stock": both(stock, "ib0"),
        }

    with_lids = {"LD_PRELOAD": os.environ.get("REDAT_TEST_SWITCH", "")}
    kept = Side("ofa-v2-ib0", {**installed, "REDAT_STOCK": "keep"}, {registry, (STOCK / "libdaplofa.so.2").resolve()})
    return {
        "shm": both(ours("redat-shm"), "lo"),
        "tcp": both(ours("redat-tcp"), "lo"),
        "soft": both(ours("redat-soft"), "lo"),
        "soft_veth": across_veth("redat-soft-veth0"),
        "auto": both(ours("redat-auto"), "veth0"),
        "auto_veth": across_veth("redat-auto"),
        "verbs": both(ours(f"redat-verbs-{netdev}"), netdev),
        "stock_registry_shm": both(under_stock_registry("site-shm", "lo", "transport=shm"), "lo"),
        "stock_registry_verbs": both(under_stock_registry("site-ib", netdev, ""), netdev),
        "stock_provider": both(kept, "ib0"),
        "debian_conf": both(ours("ofa-v2-ib0"), "ib0"),
        **on_stock_line("cma", "libdaplofa.so.2", "ib0 0", {}),
        **on_stock_line("scm", "libdaploscm.so.2", "rxe0 1", {}),
        **on_stock_line("ucm", "libdaploucm.so.2", "rxe0 1", with_lids),
    }


def run_case(title, case, bench, verbose):
    start, failure = time.monotonic(), None
    try:
        case(bench)
    except Failure as caught:
        failure = caught
    finally:
        bench.stop()
    print(f"{'FAILED' if failure else 'passed'} {title} ({time.monotonic() - start:.1f} s) {failure or ''}")
    if failure or verbose:
        for process in bench.processes:
            print(f"  $ {shlex.join(process.command)}")
            for line in [line for line in process.output.splitlines() if line.strip()][-60:]:
                print(f"  | {line}")
    sys.stdout.flush()
    return failure is None


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="cases: " + " ".join(CASES))
    parser.add_argument("--verbose", action="store_true", help="show the output of cases that pass, too")
    parser.add_argument("libraries", type=Path, help="the folder with redat's libdat2.so.2 and libredat.so.2")
    parser.add_argument("selections", nargs="+", metavar="SETUP[:CASE,...]",
                        help="a CASE may be just the program's name; the default is every case")
    arguments = parser.parse_args()

    os.environ["PATH"] += ":/usr/sbin:/sbin"
    # A thousand connections or adapters need more descriptors than the usual soft limit of 1024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    emulated = "REDAT_TEST_GUEST" in os.environ

    results = []
    with tempfile.TemporaryDirectory() as scratch:
        known = setups(arguments.libraries.resolve(), Path(scratch))
        for selection in arguments.selections:
            setup, _, wanted = selection.partition(":")
            if setup not in known:
                parser.error(f"unknown setup '{setup}': choose from {', '.join(known)}")
            server, client, interface = known[setup]
            address = address_of(interface)
            for prefix in wanted.split(","):
                names = [name for name in CASES if prefix in ("", name, name.split(".")[0])]
                if not names:
                    parser.error(f"unknown case '{prefix}'")
                results += [run_case(f"{setup}:{name}", CASES[name], Bench(server, client, address, emulated),
                                     arguments.verbose) for name in names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
