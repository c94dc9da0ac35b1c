#include "tools/datperf/message.h"

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace redat::datperf {
namespace {

constexpr uint64_t kProtocolVersion = 2;

}  // namespace

uint64_t Message::at(const std::string& name) const {
  const auto found = numbers.find(name);
  if (found == numbers.end()) throw std::runtime_error("a message from the peer lacks '" + name + "'");
  return found->second;
}

std::string Message::encode() const {
  const nlohmann::json json{
      {"datperf", kProtocolVersion}, {"kind", kind}, {"numbers", numbers}, {"text", text}};
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

Message Message::decode(std::string_view line) {
  constexpr const char* kForeign = "the peer does not speak datperf's protocol";
  try {
    const auto json = nlohmann::json::parse(line);
    if (!json.at("datperf").is_number_unsigned()) throw std::runtime_error(kForeign);
    if (const auto version = json.at("datperf").get<uint64_t>(); version != kProtocolVersion) {
      throw std::runtime_error("the peer speaks version " + std::to_string(version) +
                               " of datperf's protocol, not " + std::to_string(kProtocolVersion));
    }
    Message message{.kind = json.at("kind").get<std::string>(), .text = json.at("text").get<std::string>()};
    for (const auto& number : json.at("numbers").items()) {
      if (!number.value().is_number_unsigned()) throw std::runtime_error(kForeign);
      message.numbers[number.key()] = number.value().get<uint64_t>();
    }
    return message;
  } catch (const nlohmann::json::exception&) {
    throw std::runtime_error(kForeign);
  }
}

}  // namespace redat::datperf
