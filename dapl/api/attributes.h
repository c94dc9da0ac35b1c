#pragma once

#include "dapl/objects/ia.h"

namespace redat::dapl {

// Fills the structures whose masks are not 0. `position` is that of the first mask among the call's
// arguments.
void query_attributes(Ia& ia, DAT_IA_ATTR_MASK adapter_mask, DAT_IA_ATTR* adapter,
                      DAT_PROVIDER_ATTR_MASK provider_mask, DAT_PROVIDER_ATTR* provider, int position);

}  // namespace redat::dapl
