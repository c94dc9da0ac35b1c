// Reading a key file, and making the user's own.
#pragma once

#include <string>
#include <vector>

#include "conf/key_file.h"

namespace redat::ia::tls {

// Expands ~/, which no shell does in dat.conf, and fixes a relative path, since the process may change its
// folder.
std::string absolute_key_path(const std::string& path);

// Throws if the file is missing, malformed or open to users for whom it was not meant.
std::vector<conf::SharedKey> read_keys(const std::string& path);

// The path of the user's key, which it makes if there is none. Any number of processes may do so at once.
std::string users_key_file();

}  // namespace redat::ia::tls
