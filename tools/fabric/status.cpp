#include "tools/fabric/status.h"

#include <infiniband/umad_sa.h>

#include "tools/fabric/address.h"

namespace redat::fabric {
namespace {

const char* invalid_field_text(unsigned code) {
  switch (code) {
    case UMAD_STATUS_BAD_VERSION:
      return "the class version is not supported";
    case UMAD_STATUS_METHOD_NOT_SUPPORTED:
      return "the method is not supported";
    case UMAD_STATUS_ATTR_NOT_SUPPORTED:
      return "the attribute is not supported with this method";
    case UMAD_STATUS_INVALID_ATTR_VALUE:
      return "a field of the request has an invalid value";
    default:
      return "an unknown field error";
  }
}

const char* sa_status_text(unsigned code) {
  switch (code) {
    case UMAD_SA_STATUS_NO_RESOURCES:
      return "the SA is out of resources";
    case UMAD_SA_STATUS_REQ_INVALID:
      return "the request is invalid";
    case UMAD_SA_STATUS_NO_RECORDS:
      return "no record matches";
    case UMAD_SA_STATUS_TOO_MANY_RECORDS:
      return "more than one record matches";
    case UMAD_SA_STATUS_INVALID_GID:
      return "the GID is invalid";
    case UMAD_SA_STATUS_INSUF_COMPS:
      return "the request names too few fields";
    case UMAD_SA_STATUS_REQ_DENIED:
      return "the request is denied by policy";
    case UMAD_SA_STATUS_PRI_SUGGESTED:
      return "the SA suggests another priority";
    default:
      return "an unknown SA error";
  }
}

const char* rmpp_reason(uint8_t status) {
  switch (status) {
    case 0:
      return "no reason given";
    case 1:
      return "resources exhausted";
    case 118:
      return "the transfer took too long";
    case 119:
      return "the last segment and the payload length disagree";
    case 120:
      return "the first segment has the wrong number";
    case 121:
      return "bad packet type";
    case 122:
      return "the window is too small";
    case 123:
      return "the segment number is too large";
    case 124:
      return "illegal status";
    case 125:
      return "unsupported version";
    case 126:
      return "too many retries";
    case 127:
      return "unspecified error";
    default:
      return "an unknown reason";
  }
}

}  // namespace

std::string mad_status_text(uint8_t management_class, uint16_t status) {
  std::string text;
  const auto add = [&text](const char* words) { text.append(text.empty() ? "" : ", ").append(words); };
  if (status & UMAD_STATUS_BUSY) add("busy");
  if (status & UMAD_STATUS_REDIRECT) add("redirected");
  if (const unsigned code = status & UMAD_STATUS_INVALID_FIELD_MASK) add(invalid_field_text(code));
  if (const unsigned code = status >> 8U) {
    add(management_class == UMAD_CLASS_SUBN_ADM ? sa_status_text(code) : "an error of the management class");
  }
  if (text.empty()) add(status == 0 ? "success" : "an unknown error");
  return text + " (MAD status " + hex(status, 4) + ")";
}

std::string rmpp_status_text(uint8_t status) {
  return std::string(rmpp_reason(status)) + " (RMPP status " + std::to_string(status) + ")";
}

}  // namespace redat::fabric
