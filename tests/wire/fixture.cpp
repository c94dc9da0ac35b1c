#include "tests/wire/fixture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace redat::test {

Log::Log()
    : original_(require_system(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), "fcntl")),
      file_(require_system(memfd_create("log", MFD_CLOEXEC), "memfd_create")) {
  // Without it, lines that two threads write at once may overwrite each other.
  require_system(fcntl(file_.get(), F_SETFL, O_APPEND), "fcntl");
  require_system(dup2(file_.get(), STDERR_FILENO), "dup2");
}

Log::~Log() {
  dup2(original_.get(), STDERR_FILENO);
  if (testing::Test::HasFailure()) std::fprintf(stderr, "The log:\n%s", contents().c_str());
}

std::string Log::contents() const {
  struct stat status {};
  fstat(file_.get(), &status);
  std::string text(status.st_size, '\0');
  text.resize(std::max<ssize_t>(pread(file_.get(), text.data(), text.size(), 0), 0));
  return text;
}

void Log::expect(const std::string& text, Where where) {
  size_t found = 0;
  const auto logged = [&] { return (found = contents().find(text, seen_)) != std::string::npos; };
  eventually(("the log says: " + text).c_str(), logged, where);
  seen_ = found + text.size();
}

Listening::Listening(Medium over) : medium(over), place{over == Medium::tcp ? "redat-tcp" : "redat-shm"} {
  establish(bystanders_[0], listener, bystanders_[1]);
}

void Listening::TearDown() {
  expect_empty(listener.evd);
  expect_delivery(side, bystanders_[0], side, bystanders_[1]);
  expect_delivery(side, bystanders_[1], side, bystanders_[0]);
  establish(side.endpoint(), listener, side.endpoint());
}

Socket Listening::request(const wire::Greeting& greeting) const {
  Socket socket = dial();
  socket.put(bytes_of(greeting));
  return socket;
}

Hand Listening::shake_hands(const EndpointOptions& options) {
  Socket socket = request();
  endpoint = side.endpoint(options);
  endpoint.accept(expect_request(listener.evd));
  Hand hand(medium, std::move(socket));
  endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  return hand;
}

void Listening::expect_broken(const std::string& reason, Where where) {
  endpoint.expect(DAT_CONNECTION_EVENT_BROKEN, where);
  expect_empty(endpoint.connect_evd, where);
  log.expect(reason, where);
}

}  // namespace redat::test
