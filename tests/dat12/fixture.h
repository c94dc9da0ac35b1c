// Two connected sides, through the public 1.2 headers alone. The other suites' helpers are built for 2.0.
#pragma once

#include <dat/dat_registry.h>
#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "tests/dat12/adapter.h"

namespace redat::test12 {

constexpr DAT_TIMEOUT kPatience = 15'000'000;
constexpr DAT_COMPLETION_FLAGS kPlain = DAT_COMPLETION_DEFAULT_FLAG;

// Throws unless the call succeeded, and records that its function has.
void require_success(DAT_RETURN result, const char* call, int line);
void expect_equal(uint64_t value, uint64_t expected, const char* text, const char* file, int line);

#define OK(call) ::redat::test12::require_success((call), #call, __LINE__)
#define SAME(value, expected)                                                                               \
  ::redat::test12::expect_equal((uint64_t)(value), (uint64_t)(expected), #value " == " #expected, __FILE__, \
                                __LINE__)

constexpr DAT_RETURN failure(DAT_UINT32 type, DAT_UINT32 subtype = 0) {
  return DAT_CLASS_ERROR | type | subtype;
}

inline DAT_CONTEXT cookie(uint64_t value) { return {.as_64 = value}; }

// Room for a result, full of junk. Fails the test if anything is written past it.
template <class T>
class Fenced {
 public:
  Fenced() { bytes_.fill(kJunk); }
  Fenced(const Fenced&) = delete;
  ~Fenced() {
    for (size_t i = sizeof(T); i < bytes_.size(); ++i) SAME(bytes_[i], kJunk);
  }
  T* get() { return reinterpret_cast<T*>(bytes_.data()); }
  T* operator->() { return get(); }

 private:
  static constexpr unsigned char kJunk = 0xa5;
  alignas(T) std::array<unsigned char, sizeof(T) + 128> bytes_;
};

DAT_EVENT_DATA expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number);
// Waits for a transfer that succeeds, and gives its length.
DAT_VLEN expect_done(DAT_EVD_HANDLE evd, uint64_t id);

// An adapter with a zone, registered memory, and an endpoint.
struct Side {
  Side();
  Side(const Side&) = delete;
  ~Side() { dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }

  DAT_EVD_HANDLE make_evd(int streams, DAT_CNO_HANDLE cno = nullptr) const;
  DAT_EP_HANDLE make_endpoint() const;
  // With junk in the padding, as programs leave it.
  DAT_LMR_TRIPLET local(size_t offset, DAT_VLEN length) const {
    return {lmr_context, ~0U, address + offset, length};
  }
  DAT_RMR_TRIPLET remote(size_t offset, DAT_VLEN length) const {
    return {rmr_context, ~0U, address + offset, length};
  }
  void receive(size_t offset, DAT_VLEN length, uint64_t id) const;
  void send(size_t offset, DAT_VLEN length, uint64_t id) const;

  std::vector<char> memory = std::vector<char>(1 << 17);
  DAT_IA_HANDLE ia = nullptr;
  DAT_IA_ATTR attributes{};
  DAT_PZ_HANDLE pz = nullptr;
  DAT_LMR_HANDLE lmr = nullptr;
  DAT_LMR_CONTEXT lmr_context = 0;
  DAT_RMR_CONTEXT rmr_context = 0;
  DAT_VADDR address = 0;
  DAT_EVD_HANDLE async = nullptr, receives = nullptr, requests = nullptr, connections = nullptr;
  DAT_EP_HANDLE ep = nullptr;
};

class TwoSides : public testing::Test {
 protected:
  TwoSides();
  // Connects a.ep to the qualifier, and gives the request that arrives.
  DAT_CR_HANDLE request(DAT_CONN_QUAL to);
  void accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep);
  void connect() { accept(request(qualifier), b.ep); }

  Side a, b;
  DAT_PSP_HANDLE psp = nullptr;  // b's
  DAT_CONN_QUAL qualifier = 0;
};

}  // namespace redat::test12
