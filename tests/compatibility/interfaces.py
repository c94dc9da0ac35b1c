"""What the last release offered to programs and scripts must still be there.

released/ lists it, a fact a line. At a release, run this with REDAT_TEST_RELEASE=1 to write the listings anew.
"""

import json
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet
from harness import BIN, DEADLINE_S, AdminTest

ROOT = Path(__file__).resolve().parents[2]
RELEASED = Path(__file__).with_name("released")
JSON_COMMANDS = ["datperf latency --time 0.01 --json", "datperf rate --time 0.01 --json", "datperf connect -B 4 --json",
                 "datperf memory -B 4 --json", "datperf register -b 4K --time 0.01 --json",
                 "datrun -n 2 datperf mesh --json", "datctl --json doctor", "datctl --json top --count 1 --interval 0.05"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, timeout=DEADLINE_S, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stderr.decode()}"
    return result.stdout


def lost(listing, facts):
    """The lines of the listing that are not among today's facts."""
    if "REDAT_TEST_RELEASE" in os.environ:
        (RELEASED / listing).write_text("".join(fact + "\n" for fact in sorted(facts)))
    released = set((RELEASED / listing).read_text().splitlines())
    assert released, f"{listing} is empty"
    return released - facts


def exports(library):
    """A symbol may stop being the default version."""
    symbols = run("nm", "-D", "--defined-only", library).decode().replace("@@", "@").splitlines()
    [soname] = [line.split()[1] for line in run("objdump", "-p", library).decode().splitlines() if "SONAME" in line]
    return {f"{soname} {line.split(None, 1)[1]}" for line in symbols}


def descriptors():
    folder = ROOT / "proto"
    names = sorted(str(file.relative_to(folder)) for file in folder.rglob("*.proto"))
    with tempfile.NamedTemporaryFile() as output:
        run("protoc", "-I", folder, "-o", output.name, *names)
        return FileDescriptorSet.FromString(output.read())


def type_facts(scope, messages, enums):
    for enum in enums:
        yield from (f"{scope}.{enum.name}.{value.name} = {value.number}" for value in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        yield name
        for field in message.field:
            kind = field.type_name or FieldDescriptorProto.Type.Name(field.type)
            oneof = f" in {message.oneof_decl[field.oneof_index].name}" if field.HasField("oneof_index") else ""
            label = FieldDescriptorProto.Label.Name(field.label)
            yield f"{name}.{field.name} = {field.number}: {label} {kind}{oneof}, {field.json_name} in JSON"
        yield from type_facts(name, message.nested_type, message.enum_type)


def proto_facts(files):
    """Each fact on which the wire format, the JSON or a generated client depends."""
    facts = set()
    for file in files.file:
        facts |= {file.name, *type_facts(file.package, file.message_type, file.enum_type)}
        facts |= {f"{file.package}.{service.name}/{method.name}: {method.input_type} (stream {method.client_streaming})"
                  f" gives {method.output_type} (stream {method.server_streaming})"
                  for service in file.service for method in service.method}
    return facts


def json_fields(value, path=""):
    """As "results[].bytes:number"."""
    if isinstance(value, dict):
        return {field for key, inner in value.items() for field in json_fields(inner, f"{path}.{key}".lstrip("."))}
    if isinstance(value, list):
        return {field for inner in value for field in json_fields(inner, path + "[]")}
    return {f"{path}:{ {bool: 'boolean', str: 'string', type(None): 'null'}.get(type(value), 'number')}"}


class Abi(unittest.TestCase):
    def test_every_symbol_keeps_its_version(self):
        libraries = [BIN.parent / "lib" / name for name in ("libdat.so.1", "libdat2.so.2", "libredat.so.2")]
        self.assertEqual(set(), lost("symbols.txt", set().union(*map(exports, libraries))))

    def test_redats_own_declarations_are_unchanged(self):
        """registry.abi holds the other headers to the stock ones."""
        with tempfile.NamedTemporaryFile("r") as prototypes:
            source = ["-I", ROOT / "dat/include", "-xc", ROOT / "dat/include/dat2/redat.h"]
            run("gcc", "-fsyntax-only", "-aux-info", prototypes.name, *source)
            facts = {line.split("*/ ", 1)[1].strip() for line in prototypes if "/redat.h:" in line}
        facts |= {line for line in run("gcc", "-E", "-dM", *source).decode().splitlines() if " REDAT_" in line}
        self.assertEqual(set(), lost("declarations.txt", facts))


class Protos(unittest.TestCase):
    def test_nothing_is_removed_renamed_renumbered_or_retyped(self):
        self.assertEqual(set(), lost("protos.txt", proto_facts(descriptors())))

    def test_a_changed_field_would_be_noticed(self):
        old = descriptors()
        for attribute, value in ("name", "x"), ("number", 999), ("json_name", "x"), ("label", 2):
            changed = FileDescriptorSet.FromString(old.SerializeToString())
            setattr(changed.file[0].message_type[0].field[0], attribute, value)
            self.assertEqual(1, len(proto_facts(old) - proto_facts(changed)), attribute)


class Json(AdminTest):
    def connect(self):
        self.start(BIN / "datperf", "latency", "--time", DEADLINE_S, "--quiet")
        deadline = time.monotonic() + DEADLINE_S
        while not (endpoints := self.json("endpoints", "--state", "connected")["endpoints"]):
            self.assertLess(time.monotonic(), deadline)
        return endpoints

    def test_datctl_prints_every_field_of_a_message_under_its_proto_name(self):
        [old] = [message for file in descriptors().file for message in file.message_type
                 if message.name == "Endpoint"]
        scalars = {field.name for field in old.field if field.type != field.TYPE_MESSAGE and not field.HasField("oneof_index")}
        self.assertEqual(set(), scalars - self.connect()[0].keys())

    def test_the_output_that_no_proto_describes(self):
        facts = set()
        for command in JSON_COMMANDS:
            if " top" in command:
                self.connect()
            words = [BIN / word if word.startswith("dat") else word for word in command.split()]
            # The doctor's status is its verdict on this host.
            done = subprocess.run(words, env=self.environment, capture_output=True, timeout=DEADLINE_S)
            self.assertTrue(done.stdout, done)
            facts |= {f"{command}: {field}" for field in json_fields(json.loads(done.stdout))}
        self.assertEqual(set(), lost("json.txt", facts))
