#pragma once

#include <fmt/core.h>

#include <random>
#include <string>

namespace neutrond::cache {

/// A name that no other process picks. Process ids will not do: in containers they are all 1.
inline std::string random_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace neutrond::cache
