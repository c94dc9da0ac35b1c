#include "tools/datrun/job_key.h"

#include <openssl/evp.h>

#include <cstdlib>

#include "conf/key_file.h"
#include "tools/common/unique_fd.h"

namespace redat::datrun {
namespace {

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

JobKey::JobKey(const std::string& token) {
  if (const char* const chosen = std::getenv(kVariable); chosen != nullptr && *chosen != '\0') return;
  const std::string line = conf::key_line(key_of(token));
  // Memory first, where it never reaches a disk.
  for (const char* const folder : {"/dev/shm", "/tmp"}) {
    path_ = std::string(folder) + "/datrun-key-XXXXXX";
    const tools::UniqueFd file(mkstemp(path_.data()));
    if (!file) continue;
    if (std::cmp_equal(write(file.get(), line.data(), line.size()), line.size()) &&
        setenv(kVariable, path_.c_str(), 1) == 0)
      return;
    unlink(path_.c_str());
  }
  throw std::runtime_error("cannot write the job's key to /dev/shm or /tmp; --no-encrypt does without");
}

JobKey::~JobKey() { unlink(path_.c_str()); }

}  // namespace redat::datrun
