#include "tools/datd/tls_connection.h"

#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <span>

#include "tools/datd/log.h"

namespace redat::datd {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kLongestHandshake = 10s;

// Bytes on their way in one direction.
struct Flow {
  std::array<char, 16384> buffer{};
  std::span<char> waiting;
};

// Closing with unread input would reset the connection, and the client might never read our alert.
void linger(int socket) {
  shutdown(socket, SHUT_WR);
  std::array<char, 4096> unread{};
  pollfd input{socket, POLLIN, 0};
  for (int round = 0; round < 8; ++round) {
    if (poll(&input, 1, 100) > 0 && read(socket, unread.data(), unread.size()) <= 0) return;
  }
}

}  // namespace

Certificates::Certificates(admin::TlsFiles files)
    : files_(std::move(files)), context_(admin::load_tls(files_, admin::Side::server)) {}

void Certificates::reload() {
  admin::TlsContext fresh = admin::load_tls(files_, admin::Side::server);
  const std::lock_guard lock(mutex_);
  context_ = std::move(fresh);
  say("reloaded the certificates");
}

admin::TlsContext Certificates::current() const {
  const std::lock_guard lock(mutex_);
  return context_;
}

TlsConnection::TlsConnection(const admin::TlsContext& context, int socket)
    : session_(admin::start_tls(context, socket)), socket_(socket) {}

short TlsConnection::needs(int result) const {
  const int error = SSL_get_error(session_.get(), result);
  return error == SSL_ERROR_WANT_READ ? POLLIN : error == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
}

bool TlsConnection::shake_hands() {
  const auto deadline = Clock::now() + kLongestHandshake;
  for (int result = 0; (result = SSL_accept(session_.get())) != 1;) {
    pollfd ready{socket_, needs(result), 0};
    if (ready.events == 0) {
      const std::string problem = admin::tls_problem(*session_);
      if (problem.empty()) return false;
      linger(socket_);
      throw std::runtime_error(problem);
    }
    const auto left = (deadline - Clock::now()) / 1ms;
    if (left <= 0 || poll(&ready, 1, static_cast<int>(left)) == 0)
      throw std::runtime_error("the client did not finish the TLS handshake");
  }
  return true;
}

std::string TlsConnection::client_name() const {
  const X509_NAME* const subject = X509_get_subject_name(SSL_get0_peer_certificate(session_.get()));
  const X509_NAME_ENTRY* const entry =
      X509_NAME_get_entry(subject, X509_NAME_get_index_by_NID(subject, NID_commonName, -1));
  unsigned char* text = nullptr;
  const int size = entry == nullptr ? -1 : ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(entry));
  const std::shared_ptr<unsigned char> owned(text, [](unsigned char* bytes) { OPENSSL_free(bytes); });
  return size <= 0 ? "" : std::string(text, text + size);
}

bool TlsConnection::client_is(const std::string& name) const {
  // To OpenSSL, a leading dot stands for a whole domain.
  if (name.empty() || name.starts_with('.')) return false;
  return name == client_name() ||
         X509_check_host(SSL_get0_peer_certificate(session_.get()), name.data(), name.size(),
                         X509_CHECK_FLAG_NO_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, nullptr) == 1;
}

void TlsConnection::relay(int plain) {
  Flow in;
  Flow out;
  for (;;) {
    std::array<pollfd, 2> ends{{{socket_, 0, 0}, {plain, 0, 0}}};
    bool moved = false;
    bool open = true;
    const auto note = [&](ssize_t result, pollfd& end, short needed) {
      if (result > 0) {
        moved = true;
        return static_cast<size_t>(result);
      }
      end.events = static_cast<short>(end.events | needed);
      open &= needed != 0;
      return size_t{0};
    };
    const auto by_tls = [&](int result) { return note(result, ends[0], needs(result)); };
    const auto in_clear = [&](ssize_t result, short needed) {
      return note(result, ends[1], result < 0 && errno == EAGAIN ? needed : short{0});
    };

    if (in.waiting.empty()) {
      in.waiting =
          std::span(in.buffer).first(by_tls(SSL_read(session_.get(), in.buffer.data(), sizeof in.buffer)));
    } else {
      in.waiting = in.waiting.subspan(in_clear(write(plain, in.waiting.data(), in.waiting.size()), POLLOUT));
    }
    if (!open) return;
    if (out.waiting.empty()) {
      out.waiting =
          std::span(out.buffer).first(in_clear(read(plain, out.buffer.data(), out.buffer.size()), POLLIN));
    } else {
      out.waiting = out.waiting.subspan(
          by_tls(SSL_write(session_.get(), out.waiting.data(), static_cast<int>(out.waiting.size()))));
    }
    if (!open) return;
    if (moved) continue;
    poll(ends.data(), ends.size(), -1);
    if (((ends[0].revents | ends[1].revents) & (POLLHUP | POLLERR)) != 0) return;
  }
}

}  // namespace redat::datd
