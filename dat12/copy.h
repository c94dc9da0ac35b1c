// Copies a run of fields that two structures have in common, as bytes: a program may leave any of them unset.
#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

// From the field `first` to the field `last`.
#define REDAT_COPY_FIELDS(to, from, first, last)                                           \
  do {                                                                                     \
    using Target = std::remove_cvref_t<decltype(to)>;                                      \
    using Source = std::remove_cvref_t<decltype(from)>;                                    \
    constexpr std::size_t kSize =                                                          \
        offsetof(Target, last) - offsetof(Target, first) + sizeof(decltype(Target::last)); \
    static_assert(offsetof(Target, last) - offsetof(Target, first) ==                      \
                  offsetof(Source, last) - offsetof(Source, first));                       \
    static_assert(std::is_same_v<decltype(Target::last), decltype(Source::last)>);         \
    std::memcpy(reinterpret_cast<char*>(&(to)) + offsetof(Target, first),                  \
                reinterpret_cast<const char*>(&(from)) + offsetof(Source, first), kSize);  \
  } while (false)
