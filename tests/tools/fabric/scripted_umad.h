// Stands in for the calls of libibumad that need a kernel. A program that links scripted_umad.cpp gets these
// in place of the library's, and can reach no real subnet.
#pragma once

#include <infiniband/umad.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace redat::fabric::scripted {

using Bytes = std::vector<uint8_t>;

struct Sent {
  Bytes mad;
  uint16_t lid;
  uint32_t queue_pair;
  uint32_t qkey;
  uint8_t sl;
  int pkey_index;
  int timeout_ms;
  int rmpp_version;  // Of the agent that sent it.
};

// What one call of umad_recv finds.
struct Delivery {
  Bytes mad;
  uint32_t status = 0;  // Of the umad header: ETIMEDOUT when the kernel gives up.
  int error = 0;        // The call fails with this errno instead.
};

struct Port {
  unsigned state = 4;
  unsigned physical_state = 5;
  unsigned lid = 7;
  unsigned sm_lid = 1;
  unsigned sm_sl = 0;
  std::vector<uint16_t> pkeys{0xffff};
};

struct Subnet {
  std::map<std::string, Port> ports;  // By "device:number".
  std::function<std::vector<Delivery>(const Sent&)> respond;
  int open_error = 0;
  int send_error = 0;
  bool requires_grh = false;

  std::vector<Sent> sent;
  std::vector<std::string> opened;
  std::deque<Delivery> waiting;
  int open_ports = 0;
  int agents = 0;
};

// Time does not pass here: a receive with nothing waiting times out at once.
Subnet& subnet();

}  // namespace redat::fabric::scripted
