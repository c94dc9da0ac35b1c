/* Another vendor's provider, at its worst. */
#include <signal.h>

__attribute__((constructor)) static void crash(void) { raise(SIGKILL); }
