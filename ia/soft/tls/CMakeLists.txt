# Only OpenSSL's headers: the library is loaded when a key is set.
find_package(OpenSSL 3 REQUIRED GLOBAL)
add_library(redat_tls STATIC cipher.cpp handshakes.cpp job_key.cpp key_file.cpp key_ring.cpp key_schedule.cpp
  openssl.cpp openssl_lock.cpp records.cpp session.cpp)
target_include_directories(redat_tls SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})
target_link_libraries(redat_tls PUBLIC redat_ia)
# For SHA256_Init and its like.
target_compile_definitions(redat_tls PRIVATE OPENSSL_SUPPRESS_DEPRECATED)
redat_strict(redat_tls)
