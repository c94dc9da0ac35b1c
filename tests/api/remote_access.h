// A fixture for what a peer may and may not reach through a key.
#pragma once

#include "tests/support/fixture.h"

namespace redat::test {

class RemoteAccess : public TwoSides {
 protected:
  // Writes through `name` and reads back; `memory` is what it should name.
  void expect_access(DAT_RMR_TRIPLET name, const Buffer& memory, Where where = {}) {
    const uint64_t seed = ++seed_;
    const Buffer copy = a.buffer(memory.size);
    client.write(a.buffer(memory.size).fill(seed), name, 1, Endpoint::kPlain, where);
    client.read(copy, name, 2, Endpoint::kPlain, where);
    client.completed(1, where);
    client.completed(2, where);
    expect_true(memory.holds(seed) && copy.holds(seed), "the data arrived", where);
  }

  void expect_write_denied(DAT_RMR_TRIPLET name, Where where = {}) {
    const Buffer source = a.buffer(name.segment_length).fill(99);
    const Buffer innocent = b.buffer(8);
    client.write(source, name, 1, DAT_COMPLETION_SUPPRESS_FLAG, where);
    client.write(source.first(1), innocent.remote(), 2, Endpoint::kPlain, where);
    expect_broken_by(1, DAT_DTO_ERR_REMOTE_ACCESS, where);
    expect_flushed(client.request_evd, 2, 1, where);
    expect_true(innocent.is_clear(), "nothing follows a failure", where);
  }

  void expect_read_denied(DAT_RMR_TRIPLET name, Where where = {}) {
    const Buffer sink = a.buffer(name.segment_length);
    client.read(sink, name, 1, Endpoint::kPlain, where);
    expect_broken_by(1, DAT_DTO_ERR_REMOTE_ACCESS, where);
    expect_true(sink.is_clear(), "nothing was read", where);
  }

  void expect_denied(DAT_RMR_TRIPLET name, Where where = {}) {
    connect();
    expect_write_denied(name, where);
    connect();
    expect_read_denied(name, where);
  }

 private:
  uint64_t seed_ = 0;
};

}  // namespace redat::test
