#include "tools/datrun/token.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "tools/datrun/text_file.h"

namespace redat::datrun {
namespace {

constexpr size_t kShortestToken = 16;

// Blanks, comments and PEM's armour can be guessed, so they add nothing to the length.
size_t secret_length(const std::vector<TextLine>& lines) {
  const auto is_control = [](uint8_t byte) { return byte != 0 && byte < ' ' && byte != '\t'; };
  size_t length = 0;
  for (const TextLine& line : lines) {
    // A generated password, and random bytes, may start as a comment does.
    const bool only_word = lines.size() == 1 && line.text.find_first_of(" \t") == std::string::npos;
    if (only_word || std::ranges::any_of(line.text, is_control)) {
      length += line.text.size();
      continue;
    }
    std::istringstream words(line.text);
    for (std::string word; words >> word;) {
      if (word.starts_with('#') || word.starts_with(';') || word.starts_with("//") || word.starts_with("--"))
        break;
      length += word.size();
    }
  }
  return length;
}

// Slowly, since a captured handshake lets a stranger try tokens.
conf::SharedKey derive_key(const std::string& token) {
  constexpr unsigned char kSalt[] = "redat job key";
  constexpr int kRounds = 50'000;
  conf::SharedKey key{};
  if (PKCS5_PBKDF2_HMAC(token.data(), static_cast<int>(token.size()), kSalt, sizeof kSalt - 1, kRounds,
                        EVP_sha256(), key.size(), key.data()) != 1)
    throw std::runtime_error("OpenSSL cannot derive the job's key");
  return key;
}

}  // namespace

bool token_in_environment() {
  const char* const variable = std::getenv(kTokenVariable);
  return variable != nullptr && *variable != '\0';
}

std::string new_token() {
  conf::SharedKey bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw std::runtime_error("OpenSSL cannot make a token");
  return conf::key_line(bytes);
}

conf::SharedKey key_from_token(const std::string& path, std::chrono::seconds patience) {
  const char* const variable = std::getenv(kTokenVariable);
  const std::vector<TextLine> lines =
      path.empty() ? text_lines(variable != nullptr ? variable : "")
                   : read_lines(path, {.most_mebibytes = 1, .patience = patience, .secret = true});
  const std::string source = path.empty() ? kTokenVariable : "'" + path + "'";
  const std::string advice = path.empty()
                                 ? "; make one with DATRUN_TOKEN=$(cat /proc/sys/kernel/random/uuid)"
                                 : "; make one with (umask 077; cat /proc/sys/kernel/random/uuid > FILE)";
  if (lines.empty()) {
    throw std::invalid_argument(
        (path.empty() ? "a datrun that joins others needs a token, in DATRUN_TOKEN or by --token-file"
                      : source + " holds no job token") +
        advice);
  }
  if (secret_length(lines) < kShortestToken) {
    throw std::invalid_argument("the job token in " + source + " is too short: it needs at least " +
                                std::to_string(kShortestToken) + " characters besides blanks and comments" +
                                advice);
  }
  std::string token;
  for (const TextLine& line : lines) token.append(token.empty() ? "" : "\n").append(line.text);
  return derive_key(token);
}

}  // namespace redat::datrun
