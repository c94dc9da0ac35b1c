/* Shared with DAT 2.0: see <dat/dat.h>. */
#include <dat/dat.h>
#include <dat2/dat_platform_specific.h>
