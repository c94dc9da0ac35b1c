"""One datd for several users. It runs in a mount namespace, where /dev/shm and /run are the test's own."""

import json
import os
import re
import shutil
import unittest
from pathlib import Path

from harness import BIN, AdminTest, Background

ALICE, BOB = 61001, 61002
SOCKET = "/run/redat/datd.sock"


@unittest.skipUnless(Path("/run/netns/right").exists(), "it mounts, so it needs netns-pair")
@unittest.skipUnless(Path("/proc/self/uid_map").read_text().split()[2] == "4294967295", "other users need real root")
class Host(AdminTest):
    def setUp(self) -> None:
        super().setUp()
        del self.environment["REDAT_RUNTIME_DIR"]
        self.environment["REDAT_HISTORY_DIR"] = str(self.scratch / "history")
        self.run_tool("mount", "-n", "-t", "tmpfs", "shm", "/dev/shm")
        self.addCleanup(self.run_tool, "umount", "-nl", "/dev/shm")
        os.makedirs("/run/redat", exist_ok=True)
        # The build may be in a folder that others cannot enter.
        self.scratch.chmod(0o755)
        shutil.copytree(BIN.parent / "lib", self.scratch / "lib", symlinks=True)
        (self.scratch / "bin").mkdir()
        for program in "datctl", "admin_puppet":
            shutil.copy(BIN / program, self.scratch / "bin")

    def command(self, user: int, program: str, *arguments: object) -> list[object]:
        return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", self.scratch / "bin" / program, *arguments]

    def puppet_of(self, user: int) -> Background:
        puppet = self.start(*self.command(user, "admin_puppet", "redat-shm"))
        self.assertEqual(puppet.line(), "ready")
        return puppet

    def datd_as_its_unit(self) -> Background:
        unit = (Path(__file__).parents[3] / "tools/datd/datd.service.in").read_text()
        capabilities = ",".join(["-all", *("+" + name.lower() for name in re.findall(r"CAP_(\w+)", unit))])
        datd = self.start("setpriv", "--bounding-set", capabilities, BIN / "datd", "--host-socket", SOCKET,
                          "--listen", "127.0.0.1:7471", umask=0)
        datd.line_with("ready")
        return datd

    def users_seen_by(self, user: int, *options: object) -> list[int]:
        done = self.run_tool(*self.command(user, "datctl", "--timeout", 60, "--json", *options, "processes"))
        return sorted(process["owner"]["uid"] for process in json.loads(done.stdout)["processes"])

    def test_root_sees_everyone_and_a_user_only_their_own(self) -> None:
        self.datctl("processes", env={"REDAT_RUNTIME_DIR": f"/dev/shm/redat-{ALICE}"})
        self.datctl("doctor", "redat-shm", status=None, env={"REDAT_RUNTIME_DIR": f"/dev/shm/redat-{ALICE}"})
        self.assertEqual(os.listdir("/dev/shm"), [])
        alice, bob = self.puppet_of(ALICE), self.puppet_of(BOB)
        self.assertEqual(self.users_seen_by(0), [ALICE, BOB])

        datd = self.datd_as_its_unit()
        self.assertEqual([self.users_seen_by(user, "--server", "unix:" + SOCKET) for user in (0, ALICE, 61003)],
                         [[ALICE, BOB], [ALICE], []])
        self.assertEqual(self.users_seen_by(ALICE, "--server", "127.0.0.1"), [])
        [process] = self.json("processes", "--pid", bob.pid)["processes"]
        for user, status in (ALICE, 3), (BOB, 0), (0, 0):
            self.run_tool(*self.command(user, "datctl", "--timeout", 60, "log-level", process["id"], "off"), status=status)
            self.assertRegex(datd.line(), rf"uid {user} \(pid \d+\) asked for log-level .*: {'there is no' if status else 'done'}")
        alice.suspend()
        self.assertIn(f"pid {alice.pid} ", self.datctl("why", status=1).stdout)
        self.run_tool(*self.command(BOB, "datctl", "--timeout", 60, "why"))

    def test_a_user_reads_only_their_own_history(self) -> None:
        self.datd_as_its_unit()
        for user in ALICE, BOB:
            puppet = self.puppet_of(user)
            puppet.ask("connect 1"), puppet.ask("event"), puppet.kill()
            self.eventually(lambda: any(file.stat().st_size for file in self.scratch.glob(f"history/{user}/*")))
            shutil.rmtree(f"/dev/shm/redat-{user}")

        def seen_by(user: int, *options: object) -> list[int]:
            done = self.run_tool(*self.command(user, "datctl", "--timeout", 60, "--json", *options, "closed", "--since", "1h"))
            return [closed["owner"]["uid"] for closed in json.loads(done.stdout)["closed_connections"]]

        self.assertEqual([seen_by(user) for user in (0, ALICE, BOB, 61003)], [[ALICE, BOB], [ALICE], [BOB], []])
        self.assertEqual([seen_by(ALICE, "--server", "127.0.0.1"), seen_by(ALICE, "--local")], [[], []])
        self.assertEqual(seen_by(ALICE, "--ssh", "localhost"), [ALICE])
        self.assertRegex(self.datctl("--local", "closed", "--since", "1h").stdout, rf" UID .*\n.* {ALICE} .*\n.* {BOB} ")

    def test_one_users_files_do_not_lead_to_anothers_process(self) -> None:
        self.puppet_of(ALICE).kill()
        bob = self.puppet_of(BOB)
        bob.ask("endpoints 1")
        datd = self.start(BIN / "datd", "--host-socket", SOCKET)
        datd.line_with("ready")
        [card] = Path(f"/dev/shm/redat-{BOB}").glob("*.state")
        copy = Path(shutil.copy(card, f"/dev/shm/redat-{ALICE}"))
        os.chown(copy, ALICE, ALICE)
        copy.with_suffix(".ctl").symlink_to(card.with_suffix(".ctl"))
        done = self.run_tool(*self.command(ALICE, "datctl", "--timeout", 60, "disconnect", card.stem + ".4"), status=1)
        self.assertIn("another type of file", done.stderr)
        self.assertEqual(self.users_seen_by(ALICE), [])

        os.mkdir("/dev/shm/redat-61003", 0o700)
        done = self.datctl("endpoints")
        self.assertIn("cannot publish", done.stderr)
        self.assertEqual(len(done.stdout.splitlines()), 2)
