// What is wrong and what to do about it, in words.
#pragma once

#include <string>
#include <vector>

#include "tools/fabric/error.h"
#include "tools/fabric/local_port.h"

namespace redat::fabric {

// The admin API's FabricVerdict has the same values, in the same order.
enum class Verdict {
  ok = 1,
  no_subnet,
  no_access,
  link_down,
  no_subnet_manager,
  manager_busy,
  unknown_destination,
  partition_not_shared,
  no_path,
  destination_silent,
  query_refused,
  bad_reply,
};

// Holds no text from the subnet or from the caller.
struct Diagnosis {
  Verdict verdict = Verdict::ok;
  std::string summary;
  std::string remedy;

  bool ok() const { return verdict == Verdict::ok; }
};

// For a host, or a choice of ports, with no InfiniBand among them.
Diagnosis no_subnet(const std::vector<LocalPort>& ports);

// What the port's own state rules out; ok if the SA can be asked through it.
Diagnosis diagnose_port(const LocalPort& port);

// For a failure to open a port or to get an answer from its SA.
Diagnosis diagnose_error(const Error& error);

}  // namespace redat::fabric
