// One TLS 1.3 handshake with a pre-shared key and an ephemeral key exchange, on bytes in memory. It uses the
// process's allocator, so it is made, run and destroyed with no adapter's lock held.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "conf/key_file.h"
#include "ia/soft/tls/cipher.h"

struct ssl_st;

namespace redat::ia::tls {

enum class Role { client, server };

// For the datagrams of one direction. The token tells their receiver which key it is.
struct DatagramKey {
  // Unlike AES-GCM, it needs no new key however much it carries (RFC 8446, section 5.5).
  static constexpr Suite kSuite = Suite::chacha20_poly1305;

  TrafficKey key;
  std::array<std::byte, 8> token;
};

// What a handshake has agreed on.
struct Secrets {
  TrafficSecret outgoing;
  TrafficSecret incoming;
  DatagramKey outgoing_datagrams;
  DatagramKey incoming_datagrams;
};

class Session {
 public:
  enum class State { needs_input, done, wrong_key, failed };

  // Throws if OpenSSL cannot be had.
  static void load();

  Session(Role role, std::vector<conf::SharedKey> keys);
  Session(const Session&) = delete;

  // Takes the peer's bytes, and adds ours to `output`. Once done, `input` has those that follow the
  // handshake.
  State advance(std::vector<std::byte>& input, std::vector<std::byte>& output);

  const Secrets& secrets() const { return secrets_; }
  // After `failed`. A literal.
  const char* problem() const { return problem_; }

 private:
  struct Callbacks;
  struct Free {
    void operator()(ssl_st* connection) const;
  };

  State judge_failure();
  void export_datagram_keys();

  Role role_;
  std::vector<conf::SharedKey> keys_;
  std::array<std::uint8_t, 16> identity_{};  // the client's, which OpenSSL reads after the callback
  std::unique_ptr<ssl_st, Free> connection_;
  Secrets secrets_{};
  int traffic_secrets_ = 0;
  bool unknown_key_ = false;
  const char* problem_ = "";
};

}  // namespace redat::ia::tls
