// Status codes of management datagrams, in words.
#pragma once

#include <cstdint>
#include <string>

namespace redat::fabric {

// The MAD header's status. Its high byte means something different in each management class.
std::string mad_status_text(uint8_t management_class, uint16_t status);
std::string rmpp_status_text(uint8_t status);

}  // namespace redat::fabric
