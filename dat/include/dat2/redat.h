/* redat's additions to DAT 2.0. */
#ifndef _REDAT_H_
#define _REDAT_H_

#include <dat2/udat.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Exported by libdat2.so.2 ---- */

/* Why this thread's last dat_ia_open() failed, in words: an unknown name, another API version, a library that
 * does not load, or the provider's own reason. Empty if it succeeded. Valid until the thread's next open.
 * Other DAT libraries lack this function: a program that must run on them looks it up with dlsym(). */
const char* redat_open_failure(void);

/* For providers. A program holds the registry's IA handle, a small number, while the provider sees its own
 * pointer. This turns either kind into the other, in *other. Every DAT 2.0 registry exports it.
 * DAT_INVALID_HANDLE: `handle` names no open adapter. */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* other);

/* ---- Exported by the provider, libredat.so.2, for the registry ----
 *
 * redat's registry gives this provider's dat_provider_init() both parameter fields of a dat.conf line, joined
 * by a newline. It opens an adapter by the very pointer in the table's device_name, which tells apart two of
 * one name. The provider is never unloaded, and its tables and handles stay readable. */

/* Calls each() once for every built-in adapter, with `context`, the adapter's name, and the string to pass
 * to dat_provider_init(). Both strings are valid only during that call. After a failure the list is
 * incomplete. */
DAT_RETURN redat_list_adapters(void (*each)(void* context, const char* name, const char* instance),
                               void* context);

/* Makes the calling thread's opens use `instance` in place of the string that dat_provider_init() got,
 * until the thread passes a null pointer. The string is not copied. Its optional third line says that the
 * program took the name from the listing (REDAT_CHOSEN), or that the adapter's line names a stock library
 * (REDAT_STOCK_LINE). */
void redat_provider_use(const char* instance);
#define REDAT_CHOSEN "chosen"
#define REDAT_STOCK_LINE "stock"

/* The member "extension" of this provider's tables. They are of DAT 2.0, whichever version was asked for. */
#define REDAT_TABLE_MARK ((DAT_PVOID)0x72656474)

/* As the LMR of dat_rmr_bind(): the one that the range's context names. */
#define REDAT_LMR_OF_CONTEXT ((DAT_LMR_HANDLE)0x4c4d)

/* Why this thread's last failed call into the provider failed, in words; empty if none has. A successful
 * call does not clear it, and the thread's next failure overwrites it. */
const char* redat_provider_reason(void);

/* Calls each() for the recent failed connections and connection requests of an adapter, with `context`,
 * the peer's address and the reason in words. `object` is any handle of that adapter but the IA handle.
 * *next is a cursor: start it at 0, and the call moves it past what it has reported. `status` is an errno
 * value on the software transports, where EKEYREJECTED says that the two sides' keys differ. */
DAT_RETURN redat_provider_failures(DAT_HANDLE object, DAT_UINT64* next,
                                   void (*each)(void* context, const char* peer, int status,
                                                const char* reason),
                                   void* context);

/* The reason that tells a lack of memory from a bad line, since dat_provider_init() returns nothing. */
#define REDAT_REASON_NO_MEMORY "out of memory"

#ifdef __cplusplus
}
#endif

#endif
