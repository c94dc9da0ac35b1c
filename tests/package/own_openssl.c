/* An application with an OpenSSL of its own, beside an adapter that has a key.
 * usage: own_openssl LIBSSL before|after: it loads that library before or after the open. */
#define _GNU_SOURCE
#include <dat2/udat.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int count, char** words) {
  if (count != 3) return 2;
  if (strcmp(words[2], "before") == 0 && dlopen(words[1], RTLD_NOW | RTLD_GLOBAL) == NULL) return 3;

  DAT_EVD_HANDLE events = DAT_HANDLE_NULL;
  DAT_IA_HANDLE adapter = DAT_HANDLE_NULL;
  if (dat_ia_open("redat-tcp", 8, &events, &adapter) != DAT_SUCCESS) return 4;

  /* Prints the files that the application's calls would reach. */
  dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
  const char* const functions[] = {"SSL_new", "CRYPTO_malloc"};
  for (int i = 0; i < 2; ++i) {
    Dl_info found;
    puts(dladdr(dlsym(RTLD_DEFAULT, functions[i]), &found) != 0 ? found.dli_fname : "none");
  }
  return dat_ia_close(adapter, DAT_CLOSE_ABRUPT_FLAG) != DAT_SUCCESS;
}
