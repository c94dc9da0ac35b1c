"""Hosts for a job: network namespaces on a bridge, inside scripts/netns-pair, which keeps them private."""

import os
import subprocess

from harness import wait_until

HOSTS = [f"203.0.113.{index + 1}" for index in range(8)]


def ip(arguments: str) -> str:
    return subprocess.run(["ip", *arguments.split()], check=True, capture_output=True, text=True).stdout


def wait_for_link(index: int) -> None:
    wait_until(lambda: "state UP" in ip(f"-n host{index} link show eth0"), "a link")
    wait_until(lambda: "state forwarding" in ip(f"-d link show port{index}"), "a bridge port")


def make_hosts(count: int) -> None:
    assert os.path.exists("/run/netns/left"), "run this through scripts/netns-pair"
    ip("link add switch up type bridge")
    for index, address in enumerate(HOSTS[:count]):
        ip(f"netns add host{index}")
        ip(f"link add port{index} up master switch type veth peer name eth0 netns host{index}")
        ip(f"-n host{index} addr add {address}/24 dev eth0")
        ip(f"-n host{index} link set lo up")
        ip(f"-n host{index} link set eth0 up")
    for index in range(count):
        wait_for_link(index)
