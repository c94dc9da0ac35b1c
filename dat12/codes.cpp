#include "dat12/codes.h"

#include "dat/layer.h"

namespace redat::dat12 {
namespace {

// The subtypes that 2.0 inserted, in order.
constexpr DAT_UINT32 kInserted[] = {DAT_INVALID_HANDLE_CSP, DAT_INVALID_STATE_SRQ_SHUTDOWN};

}  // namespace

// The types that only 2.0 has come from calls that only 2.0 has.
DAT_RETURN failure_to_1_2(DAT_RETURN code) {
  const DAT_UINT32 subtype = DAT_GET_SUBTYPE(code);
  if (DAT_GET_TYPE(code) == DAT_NOT_IMPLEMENTED) code |= DAT_CLASS_ERROR | DAT_CLASS_WARNING;
  for (const DAT_UINT32 inserted : kInserted) code -= subtype >= inserted ? 1 : 0;
  return code;
}

DAT_RETURN without_argument(DAT_RETURN code, unsigned position) {
  const DAT_UINT32 subtype = DAT_GET_SUBTYPE(code);
  return subtype >= DAT_INVALID_ARG1 + position && subtype <= DAT_INVALID_ARG10 ? code - 1 : code;
}

DAT_RETURN refuse(DAT_RETURN code, const char* reason) {
  redat_registry.log_failure(reason);
  return code;
}

DAT_RETURN refuse_length() {
  return refuse(error(DAT_LENGTH_ERROR), "a segment's length does not fit in 32 bits");
}

REDAT_CALL_1_2(strerror, DAT_RETURN code, const char** type_name, const char** subtype_name) {
  constexpr DAT_UINT32 kUnknownType = DAT_NOT_IMPLEMENTED - (DAT_SUBTYPE_MASK + 1);
  DAT_UINT32 type = DAT_GET_TYPE(code);
  if (type > DAT_CONN_QUAL_UNAVAILABLE && type != DAT_NOT_IMPLEMENTED) type = kUnknownType;
  DAT_UINT32 subtype = DAT_GET_SUBTYPE(code);
  for (const DAT_UINT32 inserted : kInserted)
    subtype += subtype >= inserted && subtype < DAT_SUBTYPE_MASK ? 1 : 0;
  return to_1_2(redat_registry.strerror(type | subtype, type_name, subtype_name));
}

}  // namespace redat::dat12
