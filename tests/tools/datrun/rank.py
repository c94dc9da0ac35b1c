"""A bare PMI-1 client. A test's rank program runs with these names in scope."""

import os
import signal
import sys
import time

RANK = int(os.environ["PMI_RANK"])
SIZE = int(os.environ["PMI_SIZE"])
FD = int(os.environ["PMI_FD"])
replies = open(FD, "rb", closefd=False)
STORE = ""


def send(text: str) -> None:
    data = text.encode("latin-1")
    while data:
        data = data[os.write(FD, data) :]


def receive() -> str:
    return replies.readline().decode("latin-1").rstrip("\n")


def ask(line: str) -> str:
    send(line + "\n")
    return receive()


def expect(seen: object, wanted: object) -> None:
    if seen != wanted:
        sys.exit(f"rank {RANK}: got {seen!r}, not {wanted!r}")


def init() -> str:
    global STORE
    reply = ask("cmd=init pmi_version=1 pmi_subversion=1")
    expect(reply, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0")
    STORE = ask("cmd=get_my_kvsname").partition("kvsname=")[2]
    return STORE


def put(key: str, value: object) -> None:
    expect(ask(f"cmd=put kvsname={STORE} key={key} value={value}"), "cmd=put_result rc=0 msg=success")


def get(key: str) -> str:
    head, _, value = ask(f"cmd=get kvsname={STORE} key={key}").partition(" value=")
    expect(head, "cmd=get_result rc=0 msg=success")
    return value


def barrier() -> None:
    expect(ask("cmd=barrier_in"), "cmd=barrier_out rc=0")


def finalize() -> None:
    expect(ask("cmd=finalize"), "cmd=finalize_ack rc=0")


def say(*words: object) -> None:
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


def linger() -> None:
    time.sleep(600)


exec(sys.argv[1])
