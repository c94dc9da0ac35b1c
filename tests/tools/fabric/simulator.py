"""A simulated InfiniBand subnet (ibsim) that a real OpenSM manages."""

import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

DEADLINE_S = 60
# The opensm package starts a subnet manager on every port of the host, so it is unpacked and never installed.
OPENSM_PACKAGES = ["opensm", "libopensm9", "libosmcomp5", "libosmvendor5"]


def unpacked_opensm() -> Path:
    """The root of the unpacked packages, which are fetched into the user's cache at first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "redat"
    cache.mkdir(parents=True, exist_ok=True)
    root = cache / "opensm"
    with open(cache / "opensm.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                subprocess.run(["apt-get", "download", "-qq", *OPENSM_PACKAGES], cwd=work, check=True, timeout=120)
                for package in sorted(Path(work).glob("*.deb")):
                    subprocess.run(["dpkg-deb", "--extract", package, "root"], cwd=work, check=True)
                Path(work, "root").rename(root)
    return root


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + DEADLINE_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {DEADLINE_S} s for {what}")
        time.sleep(0.05)


def stop(process: subprocess.Popen[str]) -> None:
    process.terminate()
    try:
        process.wait(DEADLINE_S)
    finally:
        process.kill()


def topology(switch: str, linked: dict[str, int], unlinked: dict[str, int]) -> str:
    """One switch and its one-port hosts, which are given by name and node GUID."""
    text = f'Switch 8 "{switch}"\n' + "".join(f'[{n}] "{host}"[1]\n' for n, host in enumerate(linked, 1))
    for n, (host, guid) in enumerate((linked | unlinked).items(), 1):
        text += f'\ncaguid={guid:#x}\nHca 1 "{host}"\n' + (f'[1] "{switch}"[{n}]\n' if host in linked else "")
    return text


class Subnet:
    """Runs until close(). Programs reach it through a preloaded library, as one of its hosts."""

    def __init__(self, net: str) -> None:
        libraries = list(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so"))
        if not libraries:
            raise FileNotFoundError("libumad2sim.so is missing: install the packages in packages/test.txt")
        self.folder = Path(tempfile.mkdtemp(prefix="redat-ibsim-"))
        self._manager: subprocess.Popen[str] | None = None
        self._preload = str(libraries[0])
        # Nothing is inherited: IBSIM_SERVER_NAME, for one, would lead to another simulator.
        self._environment = {
            "PATH": os.environ["PATH"] + ":/usr/sbin",
            "IBSIM_SOCKNAME": f"redat-{uuid.uuid4().hex[:12]}",
            "DAT_OVERRIDE": os.devnull,
            "REDAT_RUNTIME_DIR": str(self.folder / "run"),
        }
        (self.folder / "net").write_text(net)
        self._log = self.folder / "ibsim.log"
        with open(self._log, "w") as log:
            self._simulator = subprocess.Popen(
                ["ibsim", "-s", "net"], cwd=self.folder, env=self._environment, text=True,
                stdin=subprocess.PIPE, stdout=log, stderr=subprocess.STDOUT)
        wait_until(self._prompts, "ibsim to start")

    def close(self) -> None:
        if self._manager:
            self._manager.kill()
            self._manager.wait()
        self._simulator.kill()
        self._simulator.communicate()
        shutil.rmtree(self.folder)

    def _prompts(self) -> int:
        text = self._log.read_text(errors="replace")
        if self._simulator.poll() is not None:
            raise RuntimeError(f"ibsim ended:\n{text}")
        return text.count("sim> ")

    def console(self, command: str) -> None:
        """Runs one of ibsim's own commands, and waits for it."""
        before = self._prompts()
        print(command, file=self._simulator.stdin, flush=True)
        wait_until(lambda: self._prompts() > before, command)

    def environment(self, host: str) -> dict[str, str]:
        return self._environment | {"LD_PRELOAD": self._preload, "SIM_HOST": host}

    def run(self, host: str, *command: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, cwd=self.folder, env=self.environment(host), capture_output=True,
                              text=True, errors="backslashreplace", timeout=DEADLINE_S, check=False)

    def start_manager(self, host: str, partitions: str) -> None:
        root = unpacked_opensm()
        # A preload that fails is only a warning, and OpenSM would then take a real port. So check that the
        # preload works, and bind OpenSM to the simulated port's GUID.
        if self.run(host, "ibstat", "--list_of_cas").stdout.split() != ["ibsim0"]:
            raise RuntimeError("the simulator is not in effect, so OpenSM is not started")
        guid = self.run(host, "ibstat", "--port_list").stdout.strip()
        (self.folder / "partitions.conf").write_text(partitions)
        environment = self.environment(host) | {
            "LD_LIBRARY_PATH": str(next(root.glob("usr/lib/*/libopensm.so.*")).parent),
            "OSM_CACHE_DIR": str(self.folder),
            "OSM_TMP_DIR": str(self.folder),
        }
        log = self.folder / "opensm.log"
        (self.folder / "opensm.conf").write_text(f"force_log_flush TRUE\nlog_file {log}\nsweep_interval 0\n")
        self._manager = subprocess.Popen(
            [root / "usr/sbin/opensm", "--config", "opensm.conf", "--guid", guid, "--Pconfig", "partitions.conf"],
            cwd=self.folder, env=environment, text=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        wait_until(lambda: log.exists() and "SUBNET UP" in log.read_text(), "OpenSM to bring the subnet up")

    def freeze_manager(self) -> None:
        """Queries then get no reply at all, whereas ibsim itself reports a manager that has gone."""
        assert self._manager
        self._manager.send_signal(signal.SIGSTOP)
        os.waitpid(self._manager.pid, os.WUNTRACED)

    def stop_manager(self) -> None:
        if self._manager:
            stop(self._manager)
            self._manager = None
