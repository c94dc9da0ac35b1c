/* The user-level DAT 2.0 interface: include this and link with -ldat2. */
#ifndef _UDAT_H_
#define _UDAT_H_

#include <dat2/dat.h>
#include <dat2/udat_vendor_specific.h>

#endif
