// A correct program that checks what lands in fresh memory. It runs under valgrind, which must report
// nothing.
#include "tests/support/fixture.h"

namespace redat::test {
namespace {

using Memcheck = TwoSides;

TEST_P(Memcheck, WhatLandsInFreshMemoryIsInitialised) {
  connect();
  for (const size_t size : {size_t{5}, 2 * kKiB, 300 * kKiB}) {
    const Buffer source = a.buffer(size).fill(size);
    const std::unique_ptr<uint8_t[]> fresh(new uint8_t[5 * size]);
    Buffer sink{fresh.get(), 5 * size};
    OK(b.try_register(sink));
    server.recv(sink.part(0, size), 0);
    client.send(source, 0);
    client.completed(0);
    server.received(0);
    // Later writes would go straight into the memory.
    for (const size_t part : {1, 2, 3}) {
      client.write(source, sink.part(part, size).remote(), part);
      client.completed(part);
    }
    server.read(sink.part(4, size), source.remote(), 4);
    server.completed(4);
    for (size_t part = 0; part < 5; ++part) HOLDS(sink.part(part, size).holds(size));
    OK(dat_lmr_free(sink.lmr));
  }
}

ON_EVERY_ADAPTER(Memcheck);

}  // namespace
}  // namespace redat::test
