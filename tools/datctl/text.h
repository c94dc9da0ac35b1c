// Text for a terminal: sizes, times and lines.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace redat::datctl {

// For text that a server should have escaped: it escapes whatever that left, and nothing twice.
std::string printable(std::string_view text);
// The columns that printable text takes.
size_t width_of(std::string_view text);

std::string bytes_text(double bytes);                          // "1.5M", in powers of 1024
std::string count_text(double count);                          // "1.5k", in powers of 1000
std::string duration_text(double seconds);                     // "250ms", "42s", "3m07s", "2h05m", "3d04h"
std::string clock_text(int64_t seconds, int32_t nanoseconds);  // local time of day, "14:03:07.250"
std::string date_text(int64_t seconds);                        // local, "2026-03-14"

// Writes to standard output at once. Throws std::system_error if it cannot.
void print(std::string_view text);

// Lines that fit the terminal, broken at spaces. Elsewhere, one line.
std::string wrapped(std::string_view text, size_t indent);

}  // namespace redat::datctl
