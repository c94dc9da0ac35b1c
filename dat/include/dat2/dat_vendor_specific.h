/* The standard reserves this file for vendors. redat's additions are in <dat2/redat.h>. */
#ifndef _DAT_VENDOR_SPECIFIC_H_
#define _DAT_VENDOR_SPECIFIC_H_

#endif
