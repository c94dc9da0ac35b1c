"""How each of Debian's programs is run, and what it prints when every phase has worked."""

from functools import partial

# dtest, dtestcm and dtestx hand the client the server's address on this port.
ADDRESS_PORT = 15828


def dtest_pair(bench, options):
    if bench.emulated:
        options += " -b 4096"
    server = bench.start_server(f"dtest -s -P {{adapter}} {options}", port=ADDRESS_PORT)
    return server, bench.start_client(f"dtest -h {{address}} {options}")


def dtest(bench, options):
    server, client = dtest_pair(bench, f"-B 20 {options}")
    for process, peer in (client, "server"), (server, "client"):
        # Nothing orders a read after the peer refills its buffer, so it may find the earlier text there.
        process.finish("CONNECTED!", f"RDMA write buffer contains: {peer} RDMA write data",
                       r"RDMA read buffer contains: \w+ RDMA", "PING DATA with SEND MSG",
                       after_teardown=("Message PingPong", r"DAPL Test Complete\. PASSED"))


def dtest_write_stream(bench):
    server, client = dtest_pair(bench, "-w -B 20")
    for process, peer in (client, "server"), (server, "client"):
        process.finish("RDMA WRITE IMM DATA", f"contains: {peer} RDMA write data.*completed == 20 last byte=19",
                       after_teardown=(r"DAPL Test Complete\. PASSED",))


def dtest_write_ping_pong(bench):
    for process in reversed(dtest_pair(bench, "-W -D -B 20")):
        process.finish("RDMA WRITE PINGPONG with DATA CHECK", r"RDMA write PingPong: \(20 x",
                       r"DAPL Test Complete\. PASSED")


def dtestcm(bench, options):
    count = 100 if bench.emulated else 1000
    command = f"dtestcm -P {{adapter}} -c {count} {options}"
    server = bench.start_server(f"{command} -s", port=ADDRESS_PORT)
    client = bench.start_client(f"{command} -h {{address}}")
    client.finish(f"ALL {count} CONNECTED on Client", "DAPL Connection Test Complete")
    server.finish(f"ALL {count} CONNECTED on Server", after_teardown=("DAPL Connection Test Complete",))


def dtestx(bench, options, *expected):
    server = bench.start_server(f"dtestx -P {{adapter}} {options} -s", port=ADDRESS_PORT)
    client = bench.start_client(f"dtestx -P {{adapter}} {options} -c -h {{address}}")
    for process in client, server:
        process.finish(*expected, harmless=r"^DCNT_\w+ = 0$")  # Counters of errors, which must be zero.


def dtestx_atomics_and_counters(bench):
    counted = r" Cntrs:[ 0]* [1-9]"
    counters = ("IA" + counted, r"EP\[0\]" + counted, "DCNT_EP_POST_CMP_SWAP = 1\n", "DCNT_EP_POST_FETCH_ADD = 2\n",
                "DTO_EVD" + counted, "CONN_EVD" + counted) if bench.client.has_counters else ()
    dtestx(bench, "-p", "RDMA_WRITE_WITH_IMMEDIATE_DATA test - PASSED", "CMP_SWAP test - PASSED",
           "FETCH_ADD test - PASSED", *counters, "immed/atomic test PASSED")


def dtestx_datagrams(bench, options):
    dtestx(bench, options, "Connected! 4 endpoints", *["Recv RMR message"] * 4, "UD test PASSED")


def dtestx_query(bench):
    bench.start_client("dtestx -P {adapter} -q").finish("Local Address AF_INET6? ", "DAT_IB_RDMA_READ=TRUE")


def dtestsrq(bench, service, options):
    command = f"dtestsrq -P {{adapter}} -c 4 -B 10 {options}"
    server = bench.start_server(f"{command} -s", text="Accepting...")
    client = bench.start_client(f"{command} -h {{address}}")
    for process in client, server:
        process.finish("ALL 4 CONNECTED", f"DAPL {service} SRQ Test Complete")


def dapltest_session(bench, finished, runs):
    """Runs each client against one server, which reuses its endpoint, then tells the server to quit."""
    ready = "Service Point Ready"
    server = bench.start_server("dapltest -T S -D {adapter}", text=ready)
    for number, (test, options, expected) in enumerate(runs, start=1):
        client = bench.start_client(f"dapltest -T {test} -s {{address}} -D {{adapter}} {options}")
        client.finish(*expected, "End of Work")
        server.wait_for_text(ready, times=number + 1)
        # Each run has a thread, and the server quits without waiting for that thread's last line.
        server.wait_for_text(finished, times=number)
    bench.start_client("dapltest -T Q -s {address} -D {adapter}").finish("End of Work")
    server.finish(r"DT_cs_Server .* Exiting")


def dapltest_transactions(bench):
    def run(threads, endpoints, options):
        # A run that is over within a clock tick prints no figures.
        verdict = f"Stats ---- : {threads} threads, {endpoints} EPs|Test completed successfully, but cannot calculate"
        return "T", f"-i {10 if bench.emulated else 100} -t {threads} -w {endpoints} {options}", [verdict]

    dapltest_session(bench, "Test Finished", [
        run(1, 1, "client SR 256 server SR 256"),
        run(1, 1, "-V client SR 1024 3 -f server SR 1536 2 -f"),
        run(1, 1, "-V -P client SR 256 server RW 4096 2 server SR 256"),
        run(1, 2, "-V -r client SR 256 server RR 4096 2 server SR 256"),
        run(4, 2, "-V client SR 256 server RW 4096 server SR 256 client SR 256 server RR 4096 server SR 256"),
    ])


def dapltest_performance(bench):
    count = 50 if bench.emulated else 1000
    dapltest_session(bench, "Finished performance test.  Exiting", [
        ("P", f"-i {count} -m {mode} -p 4 {operation} 4096 2", ["Statistics", rf"Number of Operations +: {count}\n"])
        for mode, operation in (("b", "RW"), ("p", "RR"))
    ])


def dapltest_limits(bench):
    count = 100 if bench.emulated else 1000
    kinds = ["IA", "PZ", "CNO", "EVD", "EP", "RSP", "PSP", "LMR"]
    tests = " ".join(f"limit_{kind.lower()}" for kind in kinds)
    bench.start_client(f"dapltest -T L -D {{adapter}} -m {count} {tests}").finish(
        *(rf"{kind}s (opened|created): {count}\n" for kind in kinds))
    # It succeeds however few objects it got, so each count is compared. limit_size_lmr has no count to reach.
    # An endpoint made with default attributes holds 16 receives.
    bench.start_client("dapltest -T L -D {adapter} -m 16 limit_rpost").finish(r"posted per EP: 16\n")


def dapltest_feature(bench, feature, passes):
    # Without -s it fails to resolve a server, though it contacts none.
    # It prints PASS even after a failed assertion, so the verdict rests on the absence of "failed in file".
    bench.start_client(f"dapltest -T F -s {{address}} -D {{adapter}} -f {feature}").finish(
        *["Result: PASS"] * passes, harmless=r"^\s*(Description: |passing a)")


def reject(bench):
    server = bench.start_server("reject_peer {adapter}", text="listening")
    bench.start_client("reject_peer {adapter} {address}").finish(r"rejected by the peer: no room at present\n")
    server.finish(r"request: may I come in\n")


CASES = {
    "dtest.plain": partial(dtest, options=""),
    "dtest.polling": partial(dtest, options="-p"),
    "dtest.cno": partial(dtest, options="-c"),
    "dtest.write_stream": dtest_write_stream,
    "dtest.write_ping_pong": dtest_write_ping_pong,
    "dtestcm.polling": partial(dtestcm, options=""),
    "dtestcm.waiting": partial(dtestcm, options="-w"),
    "dtestx.atomics_and_counters": dtestx_atomics_and_counters,
    "dtestx.datagrams": partial(dtestx_datagrams, options="-u"),
    "dtestx.datagrams_many_endpoints": partial(dtestx_datagrams, options="-u -m"),
    "dtestx.query": dtestx_query,
    "dtestsrq.connected": partial(dtestsrq, service="RC", options=""),
    "dtestsrq.datagrams": partial(dtestsrq, service="UD", options="-u"),
    "dapltest.transactions": dapltest_transactions,
    "dapltest.performance": dapltest_performance,
    "dapltest.limits": dapltest_limits,
    # queryinfo has 18 cases; its case 5 prints UNSUPP without calling the provider.
    **{f"dapltest.{feature}": partial(dapltest_feature, feature=feature, passes=passes)
       for feature, passes in dict(hwconn=4, endpoint=3, pz=3, mem=5, connmgt=2, queryinfo=17).items()},
    "reject": reject,
}
