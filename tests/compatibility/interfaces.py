"""What the first release offered to programs and scripts must still be there. Run it under with-first-release."""

import json
import os
import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet
from harness import BIN, DEADLINE_S, AdminTest

ROOT = Path(__file__).resolve().parents[2]
OLD_LIB = Path(os.environ["REDAT_TEST_OLD_LIBRARIES"])
OLD_SOURCE = Path(os.environ["REDAT_TEST_OLD_INTERFACES"])


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, timeout=DEADLINE_S, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stderr.decode()}"
    return result.stdout


def exports(library):
    """A symbol may stop being the default version."""
    return {line.split(None, 1)[1].replace("@@", "@") for line in run("nm", "-D", "--defined-only", library).decode().splitlines()}


def descriptors(folder):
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
        for name in "libdat2.so.2", "libredat.so.2":
            old, new = exports(OLD_LIB / name), BIN.parent / "lib" / name
            self.assertGreater(len(old), 3)
            self.assertEqual(set(), old - exports(new), name)
            self.assertRegex(run("objdump", "-p", new).decode(), rf"SONAME +{re.escape(name)}\n")

    def test_redats_own_declarations_are_unchanged(self):
        """registry.abi holds the other headers to the stock ones."""
        source = f'#include <dat2/redat.h>\n#undef _REDAT_H_\n#include "{OLD_SOURCE}/dat/include/dat2/redat.h"\n'
        run("cc", "-Werror", "-fsyntax-only", "-I", ROOT / "dat/include", "-xc", "-", input=source.encode())


class Protos(unittest.TestCase):
    def test_nothing_is_removed_renamed_renumbered_or_retyped(self):
        old = proto_facts(descriptors(OLD_SOURCE / "proto"))
        self.assertGreater(len(old), 200)
        self.assertEqual(set(), old - proto_facts(descriptors(ROOT / "proto")))

    def test_a_changed_field_would_be_noticed(self):
        old = descriptors(OLD_SOURCE / "proto")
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
        [old] = [message for file in descriptors(OLD_SOURCE / "proto").file for message in file.message_type
                 if message.name == "Endpoint"]
        scalars = {field.name for field in old.field if field.type != field.TYPE_MESSAGE and not field.HasField("oneof_index")}
        self.assertEqual(set(), scalars - self.connect()[0].keys())

    def test_the_output_that_no_proto_describes(self):
        for command, fields in json.loads(Path(__file__).with_name("first_release_fields.json").read_text()).items():
            with self.subTest(command):
                if " top" in command:
                    self.connect()
                words = [BIN / word if word.startswith("dat") else word for word in command.split()]
                # The doctor's status is its verdict on this host.
                done = subprocess.run(words, env=self.environment, capture_output=True, timeout=DEADLINE_S)
                self.assertTrue(done.stdout, done)
                self.assertEqual(set(), set(fields) - json_fields(json.loads(done.stdout)))
