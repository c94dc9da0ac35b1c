/* Stands for an OpenSSL of another version that a program has linked in. No call of redat's may reach it. */
#include <stdlib.h>

void CRYPTO_malloc(void) { abort(); }
void EVP_CipherUpdate(void) { abort(); }
void OPENSSL_init_crypto(void) { abort(); }
void SSL_new(void) { abort(); }
