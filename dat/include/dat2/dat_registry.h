/* For providers: how a library joins the registry. */
#ifndef _DAT_REGISTRY_H_
#define _DAT_REGISTRY_H_

#include <dat2/udat_redirection.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A provider exports two functions under these names. The registry calls the first before an adapter's first
 * open, with the parameters from its dat.conf line, and the second after its last close. */
#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_INIT_FUNC_STR "dat_provider_init"
typedef void (*DAT_PROVIDER_INIT_FUNC)(const DAT_PROVIDER_INFO* adapter, const char* parameters);
#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini
#define DAT_PROVIDER_FINI_FUNC_STR "dat_provider_fini"
typedef void (*DAT_PROVIDER_FINI_FUNC)(const DAT_PROVIDER_INFO* adapter);

/* Makes an adapter available under the name, API version and thread safety in *adapter. The registry
 * forwards its calls through `table`, which must stay valid until it is removed. A provider calls this
 * from dat_provider_init(); a program with a provider linked in may call it directly.
 * DAT_PROVIDER_ALREADY_REGISTERED: such an adapter has been added already. */
DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* adapter);

/* Takes back what dat_registry_add_provider() added for *adapter. A provider calls this from
 * dat_provider_fini().
 * DAT_PROVIDER_IN_USE: the adapter is open. DAT_PROVIDER_NOT_FOUND: it is not registered. */
DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* adapter);

#if DAT_VERSION_MAJOR >= 2
typedef enum dat_ha_relationship {
  DAT_HA_FALSE,
  DAT_HA_TRUE,
  DAT_HA_UNKNOWN,
  DAT_HA_CONFLICTING,
  DAT_HA_EXTENSION_BASE
} DAT_HA_RELATIONSHIP;

/* Opens two adapters in turn, and asks each whether the other is its high-availability partner. *answer is
 * DAT_HA_TRUE or DAT_HA_FALSE if they agree, DAT_HA_CONFLICTING if they do not, and DAT_HA_UNKNOWN if a
 * provider cannot say. redat's adapters always say no.
 * The errors are those of dat_ia_openv(). */
DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR first, DAT_NAME_PTR second,
                                          DAT_HA_RELATIONSHIP* answer);
#endif

#ifdef __cplusplus
}
#endif

#endif
