#!/usr/bin/env python3
"""datrun's token, host file and key. Runs inside scripts/netns-pair, which keeps its ports private."""

import fcntl
import os
import shutil
import signal
import sys
import unittest

from harness import TOKEN, JobTest, Run, key_of, wait_until

PAIR = ["-n", 2, "--hosts", "127.0.0.1,127.0.0.1"]
SHOW_KEY = ["sh", "-c", 'cat "$REDAT_KEY_FILE"']
ADVICE = "make one with .*/proc/sys/kernel/random/uuid"


class SecretsTest(JobTest):
    def file(self, content: str | bytes, mode: int = 0o600) -> str:
        path = self.folder / f"file{len(list(self.folder.iterdir()))}"
        path.write_bytes(os.fsencode(content))
        path.chmod(mode)
        return path.name

    def host(self, index: int, *arguments: object, env: dict[str, str] | None = None) -> Run:
        return self.start("datrun", *PAIR, "--index", index, *arguments, env={"DATRUN_TOKEN": TOKEN} | (env or {}))

    def keys(self, *files: str) -> list[str]:
        runs = [self.host(index, "--token-file", file, *SHOW_KEY) for index, file in enumerate(files)]
        return [self.ends(run).out.strip() for run in runs]


class Token(SecretsTest):
    def test_every_saving_gives_the_key_of_the_whole_text(self) -> None:
        text = f"# clé du job\n{TOKEN}\nsecond line"
        savings = [
            text + "\n",
            "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
            text.replace("\n", "\r"),
            "\n " + text.replace("\n", " \t\n\n\u00a0") + "\n\n",
            ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
            ("\ufeff" + text).encode("utf-16-be"),
        ]
        for pair in zip(savings[::2], savings[1::2]):
            with self.subTest(pair):
                self.assertEqual(self.keys(*map(self.file, pair)), [key_of(text).hex()] * 2)

    def test_secrets_that_share_their_start_do_not_join(self) -> None:
        for start in (b"# job token\n", b"Z\0\n", TOKEN.encode() + b"\n#"):
            ours, theirs = (self.file(start + TOKEN.encode() + last) for last in (b"1", b"2"))
            root = self.host(0, "--token-file", ours, "true")
            self.ends(self.host(1, "--token-file", theirs, "true"), 1, "wrong job token")
            root.process.terminate()
            self.ends(root, 143)

    def test_a_short_secret_is_refused_whatever_surrounds_it(self) -> None:
        words = "the token of the weather group's jobs"
        for text in ("1", "x" * 15, f"# {words}\nabc", f"abc # {words}", f"; {words}\n// {words}\nabc", f"#{words}",
                     "-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----", "a" + " " * 30 + "b"):
            with self.subTest(text):
                self.ends(self.host(0, "true", env={"DATRUN_TOKEN": text}), 2, f"DATRUN_TOKEN is too short.*{ADVICE}")
                file = self.file(text)
                self.ends(self.host(0, "--token-file", file, "true"), 2, f"'{file}' is too short.*{ADVICE}")

    def test_generated_secrets_may_look_like_comments(self) -> None:
        for secret in (b"#ohV4eeg]ai9Ooch", b"; \x01\x9c\xf0 #\x12\xd3k\x88\xfe\x07Q\xb1\xe4"):
            self.datrun("-n", 1, "--token-file", self.file(secret), "true")

    def test_only_a_file_that_is_open_to_others_is_refused(self) -> None:
        for mode in (0o400, 0o440, 0o640):
            link = self.folder / f"link{mode}"
            link.symlink_to(self.file(TOKEN, mode))
            self.datrun("-n", 1, "--token-file", link, "true")
        for mode, says in ((0o604, "everybody may read"), (0o620, "others may change"), (0o602, "others may change")):
            file = self.file(TOKEN, mode)
            self.datrun("-n", 1, "--token-file", file, "true", status=2, says=f"'{file}' .*{says} it; run chmod")

    def test_a_pipe_that_is_written_late_and_in_pieces(self) -> None:
        os.mkfifo(self.folder / "pipe")
        run = self.host(0, "--token-file", "pipe", *SHOW_KEY)
        self.ends(self.start("sh", "-c", f"(printf {TOKEN[:20]}; sleep 0.2; echo {TOKEN[20:]}) > pipe"))
        self.assertEqual(self.ends(self.host(1, *SHOW_KEY)).out, self.ends(run).out)

    def test_storage_that_holds_up_the_open(self) -> None:
        file = self.file(TOKEN)
        self.addCleanup(signal.signal, signal.SIGIO, signal.signal(signal.SIGIO, signal.SIG_IGN))
        with (self.folder / file).open("r+") as holder:
            fcntl.fcntl(holder, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            run = self.start("datrun", "-n", 1, "--token-file", file, "true")
            wait_until(lambda: fcntl.fcntl(holder, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the open")
        self.ends(run)


class Sizes(SecretsTest):
    def refused(self, file: str, says: str, *options: object) -> None:
        for option in ("--hostfile", "--token-file"):
            with self.subTest(file=file, option=option):
                command = ["datrun", "-n", 1, *options, option, file, "true"]
                self.ends(self.start("sh", "-c", 'ulimit -v 1000000; yes | "$@"', "sh", *command), 2, f"'{file}': {says}")

    def test_a_huge_or_endless_file(self) -> None:
        huge = self.file("")
        os.truncate(self.folder / huge, 3 << 30)
        for file in (huge, "/dev/zero", "/dev/stdin"):
            self.refused(file, r"it is larger than \d+ MiB")

    def test_a_pipe_that_nobody_writes(self) -> None:
        os.mkfifo(self.folder / "pipe")
        self.refused("pipe", "it did not end within 1 s", "--join-timeout", 1)

    def test_what_is_no_list_of_hosts_is_named_briefly(self) -> None:
        for line in ("n2,n3", "n2 n3", "n2 2 n3 2", "n2 slots=0", "n2;n3", '"n2"', "n" * 100_000, "\0" * 100_000, "\x7fELF\x02"):
            file = self.file(f"n1\r\n\r\n{line}")
            run = self.datrun("-n", 2, "--hostfile", file, "true", status=2, says=f"line 3 of '{file}': host .* is not NAME")
            self.assertLess(len(run.err), 500)


class Key(SecretsTest):
    # It keeps PMI_FD, and closes every other descriptor in its child.
    CLOSING = [sys.executable, "-c",
               "import os, subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], pass_fds=[int(os.environ['PMI_FD'])]))"]
    CONTAINED = ["unshare", "-Urpf", "--mount-proc"]
    MESH = ["datperf", "mesh", "-P", "redat-tcp", "--json"]

    def in_own_folders(self, script: str, *command: object) -> Run:
        """Runs the script with an empty /dev/shm. `pair` starts the command on two hosts."""
        pair = f'pair() {{ for index in 0 1; do datrun {" ".join(map(str, PAIR))} --index $index "$@" & pids+=($!); done; }}'
        script = f"set -e; mount -t tmpfs none /dev/shm; {pair}; {script}"
        return self.start("unshare", "-m", "bash", "-c", script, "bash", *command, env={"DATRUN_TOKEN": TOKEN})

    def test_ranks_get_it_after_a_cleaner_and_through_wrappers(self) -> None:
        cleaner = ["sh", "-c", 'rm -rf /dev/shm/* 2>/dev/null; exec "$@"', "sh"]
        for wrapper in ([], self.CLOSING, self.CONTAINED, self.CONTAINED + self.CLOSING):
            with self.subTest(wrapper):
                script = 'pair "$@"; wait ${pids[0]}; wait ${pids[1]}'
                self.check_mesh_report(self.ends(self.in_own_folders(script, *cleaner, *wrapper, *self.MESH)), 2)

    def test_it_is_in_no_folder_so_no_kill_can_leave_it_behind(self) -> None:
        runs = [self.host(index, "sh", "-c", 'stat -L -c "%h links, mode %a" "$REDAT_KEY_FILE"') for index in range(2)]
        self.assertEqual([self.ends(run).out for run in runs], ["0 links, mode 400\n"] * 2)

    def test_a_user_who_wants_no_key_gets_none(self) -> None:
        none = self.host(0, "printenv", "REDAT_KEY_FILE", env={"REDAT_KEY_FILE": "none"})
        self.ends(self.host(1, "--no-encrypt", "true"))
        self.assertEqual(self.ends(none).out, "none\n")

    def test_the_launch_is_published_again_after_a_cleaner(self) -> None:
        folder = self.folder / "run"
        run = self.start("datrun", "-n", 1, "sleep", 600, env={"REDAT_RUNTIME_DIR": str(folder)})
        wait_until(lambda: list(folder.glob("*.job")), "the launch")
        shutil.rmtree(folder)
        wait_until(lambda: list(folder.glob("*.job")), "the launch to come back")
        run.process.terminate()
        self.ends(run, 143)


if __name__ == "__main__":
    unittest.main()
