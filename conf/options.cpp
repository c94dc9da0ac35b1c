#include "conf/options.h"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "conf/dat_conf.h"

namespace redat::conf {
namespace {

std::optional<std::uint16_t> number_in(std::string_view text) {
  text = trimmed(text);
  std::uint16_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

PortRange range_in(std::string_view text) {
  const std::size_t dash = text.find_first_of("-:");
  const auto low = number_in(text.substr(0, dash));
  const auto high = dash == text.npos ? low : number_in(text.substr(dash + 1));
  if (!low || !high || *low < PortRange().low || *low > *high)
    throw std::invalid_argument("expected LOW-HIGH, within 1024-65535");
  return {*low, *high};
}

}  // namespace

Options Options::parse(std::string_view field) {
  Options options;
  while (!(field = trimmed(field)).empty()) {
    const std::string_view word = field.substr(0, field.find_first_of(kWhiteSpace));
    field.remove_prefix(word.size());
    const std::size_t equals = word.find('=');
    try {
      options.set(equals == word.npos ? "" : lower_case(std::string(word.substr(0, equals))),
                  word.substr(equals + 1));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("the last field has " + quote(word) + ": " + error.what());
    }
  }
  return options;
}

void Options::set(std::string_view key, std::string_view value) {
  const std::string word = lower_case(std::string(trimmed(value)));
  if (key == "transport") {
    transport = word;
  } else if (key == "cm") {
    constexpr std::array<std::string_view, 4> kNames{"rdma", "socket", "socket-1.2", "datagram"};
    const auto* const found = std::ranges::find(kNames, word);
    if (found == kNames.end()) throw std::invalid_argument("expected rdma, socket, socket-1.2 or datagram");
    manager = static_cast<Manager>(found - kNames.begin());
  } else if (key == "rdma") {
    if (word.empty()) throw std::invalid_argument("expected a device, DEVICE:PORT or off");
    rdma = word == kNoDevice ? word : std::string(trimmed(value));
  } else if (key == "key_file") {
    // Else a slip of the space bar would switch encryption off.
    if (value.empty()) throw std::invalid_argument("expected a path");
    key_file = value;
  } else if (key == "multipath") {
    if (word != "on" && word != "off") throw std::invalid_argument("expected on or off");
    multipath = word == "on";
  } else if (key == "ports") {
    ports = range_in(value);
  } else if (key == "port_offset") {
    const auto offset = number_in(value);
    if (!offset || *offset >= PortRange().size()) throw std::invalid_argument("expected 0 to 64511");
    port_offset = *offset;
  } else {
    throw std::invalid_argument(
        "expected transport=NAME, cm=NAME, rdma=DEVICE, key_file=PATH, multipath=on, ports=LOW-HIGH or "
        "port_offset=N");
  }
}

std::optional<AddressedName> AddressedName::parse(std::string_view name) {
  constexpr std::string_view kPrefix = "redat-";
  const std::size_t dash = name.find('-', kPrefix.size());
  if (!name.starts_with(kPrefix) || dash == name.npos || name.find_first_of(kWhiteSpace) != name.npos)
    return {};
  const std::string device(name.substr(dash + 1));
  const std::string host = device.substr(0, device.find('/'));
  in6_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) != 1 && inet_pton(AF_INET6, host.c_str(), &address) != 1 &&
      if_nametoindex(device.c_str()) == 0)
    return {};
  return AddressedName{std::string(name.substr(kPrefix.size(), dash - kPrefix.size())), device};
}

}  // namespace redat::conf
