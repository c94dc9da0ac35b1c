// Reads datctl.conf. CLI11's INI reader would not do: it takes [::1]:7471 for the start of an array, cuts
// paths at a comment character, and knows no line numbers.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace redat::datctl {

// By the option's name without its dashes, such as "tls-ca".
using ClusterSettings = std::map<std::string, std::string>;

// "tls-ca" gives "DATCTL_TLS_CA".
std::string variable_for(std::string_view name);

// Paths come resolved, and the servers as one list. Throws admin::Failure, which names the file and the line.
ClusterSettings read_config(const std::filesystem::path& file);

}  // namespace redat::datctl
