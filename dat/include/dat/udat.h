/* The user-level DAT 1.2 interface: include this and link with -ldat. */
#include <dat/dat.h>
#include <dat2/udat.h>
