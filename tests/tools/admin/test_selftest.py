"""datctl selftest, on each transport and between two hosts."""

from harness import ADAPTERS, BIN, NETDEV, AdminTest


class OneHost(AdminTest):
    def test_every_check_passes(self) -> None:
        for adapter in [*ADAPTERS.values(), *([] if NETDEV else ["redat-soft"])]:
            with self.subTest(adapter):
                report = self.json("selftest", adapter)
                self.assertEqual({finding["verdict"] for finding in report["findings"]}, {"ok"}, report)
                self.assertEqual((report["passed"], report["adapter"], len(report["findings"])), (True, adapter, 20))
                for fact in "device", "kernel", *(["driver", "firmware"] if NETDEV else []):
                    self.assertTrue(report[fact], fact)

    def test_an_adapter_that_does_not_open_is_named_with_the_reason(self) -> None:
        self.assertRegex(self.datctl("selftest", "no\x1bsuch", status=1).stdout, r"^no\\x1bsuch\nfailed +open: .*NOT_FOUND")


class TwoHosts(AdminTest):
    def test_a_peer_answers_one_run(self) -> None:
        server = self.start("ip", "netns", "exec", "right", BIN / "datctl", "selftest", "redat-tcp-veth0", "--serve")
        server.line_with("--peer 198.51.100.2")
        report = self.json("selftest", "redat-soft-veth0", "--peer", "198.51.100.2")
        self.assertEqual({finding["verdict"] for finding in report["findings"]}, {"ok"}, report)
        self.assertEqual(server.finish(), 0)

    def test_without_a_server_it_says_what_to_run_there(self) -> None:
        first, *rest = self.json("selftest", "redat-tcp-veth0", "--peer", "198.51.100.2", status=1)["findings"]
        self.assertRegex(first["detail"] + first["remedy"], "NON_PEER_REJECTED.*--serve")
        self.assertEqual({finding["verdict"] for finding in rest}, {"skipped"})
