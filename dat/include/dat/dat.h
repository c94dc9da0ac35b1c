/* The calls of DAT 1.2. Programs include <dat/udat.h>.
 *
 * Three files here are 1.2's own: the version, and the structures and masks that differ. They come first, and
 * their include guards keep out their namesakes in dat2/. The other headers there serve both versions, so one
 * translation unit can use only one. */
#include <dat/dat_masks.h>
#include <dat/dat_structures.h>
#include <dat/udat_config.h>
#include <dat2/dat.h>
