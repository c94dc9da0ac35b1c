#include "tools/datrun/job_key.h"

#include <openssl/evp.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdlib>

#include "conf/key_file.h"

namespace redat::datrun {
namespace {

using tools::check_errno;

constexpr const char* kVariable = "REDAT_KEY_FILE";

// Slowly, since a captured handshake lets a stranger try tokens.
conf::SharedKey key_of(const std::string& token) {
  constexpr unsigned char kSalt[] = "redat job key";
  constexpr int kRounds = 50'000;
  conf::SharedKey key{};
  if (PKCS5_PBKDF2_HMAC(token.data(), static_cast<int>(token.size()), kSalt, sizeof kSalt - 1, kRounds,
                        EVP_sha256(), key.size(), key.data()) != 1)
    throw std::runtime_error("OpenSSL cannot derive the job's key; --no-encrypt does without");
  return key;
}

}  // namespace

tools::UniqueFd encrypt_job(const std::string& token) {
  if (const char* const chosen = std::getenv(kVariable); chosen != nullptr && *chosen != '\0') return {};
  constexpr const char* kAction = "cannot store the job's key";
  const std::string line = conf::key_line(key_of(token));
  tools::UniqueFd file(check_errno(memfd_create("datrun-key", MFD_CLOEXEC), kAction));
  check_errno(fchmod(file.get(), S_IRUSR), kAction);
  check_errno(write(file.get(), line.data(), line.size()), kAction);
  const std::string path = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file.get());
  check_errno(setenv(kVariable, path.c_str(), 1), kAction);
  return file;
}

}  // namespace redat::datrun
