// Two hosts with a network between them that the test can watch.
#pragma once

#include <filesystem>

#include "tests/support/fixture.h"

namespace redat::test {

// A key whose digits are all this one.
std::string key_of(char digit);

class KeyFile {
 public:
  explicit KeyFile(const std::string& text);
  KeyFile(const KeyFile&) = delete;
  ~KeyFile() { std::filesystem::remove(path); }

  void write(const std::string& text) const;

  std::string path = std::filesystem::temp_directory_path() / "redat-key-XXXXXX";
};

// On loopback. Whatever else is opened while it lives has the same key.
struct KeyedListener {
  KeyFile key{key_of('1')};
  Setting keyed{"REDAT_KEY_FILE", key.path};
  Side side{{"redat-tcp"}};
  Listener listener = side.listen();
};

using Settings = std::vector<std::pair<const char*, std::string>>;
std::unique_ptr<Side> open_with(const Place& place, const Settings& settings);
// Why an open with these settings fails; empty if it does not.
std::string open_failure(const Place& place, const Settings& settings = {});
// The reasons of the side's failed connections and requests, a line each.
std::string failures_of(const Side& side);
void expect_part(const std::string& text, const std::string& part, Where where = {});

void run_in(const Place& place, const std::string& commands, Where where = {});
Descriptor socket_in(const Place& place, int type);
sockaddr_in address_of(const Contact& contact);

// The IPv4 packets on an interface, in either direction.
class Capture {
 public:
  Capture(const Place& place, const char* interface);
  std::vector<std::string> take() const;

 private:
  Descriptor socket_;
};

// On a qualifier of the library's choice.
Listener listen_anywhere(const Side& side, const Place& place);

// Makes a datagram endpoint known to another. Returns the handle of each for the other.
std::pair<DAT_IB_ADDR_HANDLE, DAT_IB_ADDR_HANDLE> introduce(const Endpoint& active, const Listener& listener,
                                                            const Endpoint& passive);

}  // namespace redat::test
