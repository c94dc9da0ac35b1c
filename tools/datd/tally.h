#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "tools/admin/folder.h"

namespace redat::datd {

// Sums that only grow, though endpoints and processes come and go. They count from its construction.
class Tally {
 public:
  explicit Tally(const admin::Folder& folder);
  void update(const admin::Folder& folder);

  std::map<std::string, uint64_t> failures;  // by cause
  std::map<std::string, uint64_t> sent;      // by transport
  std::map<std::string, uint64_t> received;

 private:
  struct Bytes {
    uint64_t sent = 0;
    uint64_t received = 0;
  };
  using BytesByEndpoint = std::unordered_map<uint64_t, Bytes>;
  struct Followed {
    std::optional<admin::AdapterReader> reader;  // held open, for the last bytes of a process that ends
    uint64_t next_event = 0;
    BytesByEndpoint counted;
  };

  void count(const admin::AdapterReader& adapter, Followed& followed);
  void count(std::string_view transport, Bytes now, Bytes& counted);

  std::map<admin::ObjectId, Followed> adapters_;
};

}  // namespace redat::datd
