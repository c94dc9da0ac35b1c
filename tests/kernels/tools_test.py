"""The programs under old_kernel, whose version is in REDAT_TEST_KERNEL."""

import os
import time
from pathlib import Path

from harness import BIN, DEADLINE_S, AdminTest

OLDEST = os.environ["REDAT_TEST_KERNEL"] == "3.10"


class Tools(AdminTest):
    def setUp(self):
        super().setUp()
        self.environment |= {name: value for name, value in os.environ.items() if name.startswith("REDAT_")
                             and name != "REDAT_RUNTIME_DIR"}

    def test_the_filter_hides_files(self):
        self.assertEqual(not OLDEST, os.path.exists("/proc/thread-self"))

    def test_datctl_sees_a_process_until_it_is_killed(self):
        busy = self.start(BIN / "datperf", "latency", "-P", "redat-shm", "--check", "--time", DEADLINE_S, "--quiet")
        deadline = time.monotonic() + DEADLINE_S
        while len(self.json("endpoints", "--state", "connected")["endpoints"]) < 2:
            self.assertLess(time.monotonic(), deadline)
        self.assertIn("/dev/shm/redat-shm-" if OLDEST else "/memfd:redat-shm", Path(f"/proc/{busy.pid}/maps").read_text())
        busy.kill()
        while self.json("processes")["processes"]:
            self.assertLess(time.monotonic(), deadline)

    def test_a_job_with_a_key_and_multipath(self):
        key = self.scratch / "key"
        self.datctl("keygen", key)
        self.run_tool(BIN / "datrun", "-n", 3, BIN / "datperf", "mesh", "-P", "redat-tcp",
                      env={"REDAT_KEY_FILE": str(key), "REDAT_MULTIPATH": "on"})

    def test_the_self_test_passes(self):
        for adapter in "redat-shm", "redat-tcp":
            self.datctl("selftest", adapter)
