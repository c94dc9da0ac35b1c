#!/usr/bin/env python3
"""datrun's PMI-1 service, as a rank sees it."""

import unittest

from harness import JobTest, ranks


class Service(JobTest):
    def test_queries(self) -> None:
        program = ranks("""
            say(init())
            expect(ask("cmd=get_maxes"), "cmd=maxes rc=0 kvsname_max=64 keylen_max=64 vallen_max=864")
            expect(ask("cmd=get_appnum"), "cmd=appnum rc=0 appnum=0")
            expect(ask("cmd=get_universe_size"), "cmd=universe_size rc=0 size=3")
            expect(get("PMI_process_mapping"), "(vector,(0,1,3))")
            finalize()
        """)
        first, second = (set(self.datrun("-n", 3, *program).lines) for _ in range(2))
        self.assertEqual((len(first), len(second), len(first | second)), (1, 1, 2))

    def test_each_barrier_shows_every_put_before_it(self) -> None:
        program = ranks("""
            init()
            for turn in range(30):
                put(f"{turn}-{RANK}", f"a = {turn} \\xff {RANK}")
                barrier()
                for rank in range(SIZE):
                    expect(get(f"{turn}-{rank}"), f"a = {turn} \\xff {rank}")
            finalize()
        """)
        self.datrun("-n", 5, *program)

    def test_finalize_waits_for_every_rank(self) -> None:
        program = ranks("""
            init()
            if RANK == 1:
                time.sleep(0.2)
                open("late", "w")
            finalize()
            expect(os.path.exists("late"), True)
        """)
        self.datrun("-n", 2, *program)

    def test_a_shell_can_be_a_client(self) -> None:
        script = """for line in 'cmd=init pmi_version=1 pmi_subversion=1' cmd=finalize; do
                      echo "$line" >&$PMI_FD; read -r reply <&$PMI_FD; done; echo "$reply" """
        self.assertEqual(self.datrun("-n", 12, "sh", "-c", script).lines, ["cmd=finalize_ack rc=0"] * 12)

    def test_requests_in_pieces_and_ahead_of_their_replies(self) -> None:
        program = ranks("""
            store = init()
            for byte in f"cmd=put  key=k{RANK}\\tkvsname={store} value={RANK}\\r\\n":
                send(byte)
            expect(receive(), "cmd=put_result rc=0 msg=success")
            send(f"cmd=barrier_in\\ncmd=get kvsname={store} key=k{1 - RANK}\\ncmd=finalize\\n")
            expect(receive(), "cmd=barrier_out rc=0")
            expect(receive(), f"cmd=get_result rc=0 msg=success value={1 - RANK}")
            expect(receive(), "cmd=finalize_ack rc=0")
        """)
        self.datrun("-n", 2, *program)

    def test_a_rank_that_takes_no_replies_holds_up_only_itself(self) -> None:
        program = ranks("""
            init()
            if RANK == 0:
                os.set_blocking(FD, False)
                sent = 0
                try:
                    while True:
                        send("cmd=get_appnum\\n")
                        sent += 1
                except BlockingIOError:
                    open("full", "w")
                os.set_blocking(FD, True)
            while not os.path.exists("served" if RANK == 0 else "full"):
                time.sleep(0.01)
            if RANK == 1:
                put("k", "v")
                open("served", "w")
            else:
                for _ in range(sent):
                    expect(receive(), "cmd=appnum rc=0 appnum=0")
            finalize()
        """)
        self.datrun("-n", 2, *program)


class BadRequests(JobTest):
    def test_each_gets_one_error_and_the_session_goes_on(self) -> None:
        program = ranks("""
            expect(ask("cmd=barrier_in"), "cmd=error rc=-1 msg=not_initialized")
            expect(ask("cmd=init pmi_version=2 pmi_subversion=0"),
                   "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1 msg=unsupported_version")
            store = init()
            spawn = "mcmd=spawn\\nexecname=a b\\ntotspawns=2\\nspawnssofar={}\\nendcmd"
            for line, reply, reason in [
                ("", "error", "missing_cmd"),
                ("key=value", "error", "missing_cmd"),
                ("hello", "error", "malformed_field"),
                ("cmd=barrier_in =", "error", "malformed_field"),
                ("cmd=get_maxes\\0", "error", "control_character"),
                ("cmd=dance", "error", "unsupported_command"),
                ("cmd=get key=a key=b", "get_result", "repeated_field"),
                ("cmd=get kvsname=other key=a", "get_result", "unknown_kvsname"),
                (f"cmd=get kvsname={store}", "get_result", "missing_key"),
                (f"cmd=get kvsname={store} key=absent", "get_result", "key_not_found"),
                (f"cmd=put kvsname={store} key=a", "put_result", "missing_value"),
                (f"cmd=put kvsname={store} key={'k' * 65} value=v", "put_result", "key_too_long"),
                (f"cmd=put kvsname={store} key=a value={'v' * 865}", "put_result", "value_too_long"),
                (f"cmd=put kvsname={store} key=a value={'v' * 2000}", "put_result", "line_too_long"),
                ("cmd=get_appnum".ljust(1024), "error", "line_too_long"),
                ("x" * (4 << 20), "error", "line_too_long"),
                ("cmd=publish_name service=a port=b", "publish_result", "unsupported_command"),
                (spawn.format(1) + "\\n" + spawn.format(2), "spawn_result", "unsupported_command"),
            ]:
                expect(ask(line), f"cmd={reply} rc=-1 msg={reason}")
                expect(ask("cmd=get_appnum".ljust(1023)), "cmd=appnum rc=0 appnum=0")
            put("k" * 64, "v" * 864)
            expect(get("k" * 64), "v" * 864)
            finalize()
            expect(ask("cmd=barrier_in"), "cmd=error rc=-1 msg=already_finalized")
        """)
        self.datrun("-n", 1, *program)

    def test_an_overlong_line_is_refused_before_it_ends(self) -> None:
        self.datrun("-n", 1, *ranks("send('x' * 1024); expect(receive(), 'cmd=error rc=-1 msg=line_too_long')"))


class Endings(JobTest):
    def test_abort(self) -> None:
        for fields, then, status, says in [
            ("exitcode=9", "linger()", 9, "aborted with code 9\n$"),
            ("exitcode=9", "os._exit(1)", 9, "aborted with code 9\n$"),
            ("exitcode=-1 message=bad \\xff input", "linger()", 255, r"code -1: bad \\xff input"),
            ("exitcode=256", "linger()", 1, "code 256"),
            ("", "linger()", 1, "code 1"),
        ]:
            with self.subTest(fields=fields, then=then):
                program = ranks(f"init()\nif RANK == 0: barrier()\nsend('cmd=abort {fields}\\n'); {then}")
                self.datrun("-n", 2, *program, status=status, says="^datrun: rank 1 on .*" + says)

    def test_abort_from_inside_a_barrier(self) -> None:
        program = ranks("init()\nif RANK == 1: send('cmd=barrier_in\\ncmd=abort exitcode=4\\n')\nlinger()")
        self.datrun("-n", 2, *program, status=4)

    def test_exit_without_finalize(self) -> None:
        program = ranks("init()\nif RANK != 1: linger()")
        self.datrun("-n", 3, *program, status=1, says="rank 1 on .* exited without finalizing")

    def test_a_barrier_that_can_never_complete(self) -> None:
        for leave in ("sys.exit()", "init(); finalize()"):
            program = ranks(f"if RANK == 1: {leave}\ninit(); barrier()")
            self.datrun("-n", 2, *program, status=1, says="rank 1 on .* has finished, but rank 0 .* waits in a barrier")

    def test_a_rank_need_not_use_pmi(self) -> None:
        self.datrun("-n", 2, *ranks("if RANK == 0: init(); finalize()"))


if __name__ == "__main__":
    unittest.main()
