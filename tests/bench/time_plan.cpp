// Times the compiler's plan step, which simplifies, partitions and converts, with nothing around it.
//
//   time_plan MODEL.pte     prints the wall and CPU seconds

#include <fmt/core.h>

#include <chrono>
#include <ctime>
#include <limits>
#include <string>

#include "common/host/files.h"
#include "compiler/compiler.h"
#include "compiler/executorch/reader.h"

namespace neutrond {
namespace {

Result<> time_plan(const std::string& path) {
  ASSIGN_OR_RETURN(const Bytes file, read_file(path, std::numeric_limits<int32_t>::max()));
  ASSIGN_OR_RETURN(const Program program, read_pte(file));
  const auto wall_start = std::chrono::steady_clock::now();
  const std::clock_t cpu_start = std::clock();
  RETURN_IF_ERROR(plan(program, {}));
  const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - wall_start;
  fmt::print("{} {}\n", wall.count(), static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC);
  return {};
}

}  // namespace
}  // namespace neutrond

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: time_plan MODEL.pte\n");
    return 2;
  }
  const auto done = neutrond::time_plan(argv[1]);
  if (!done) fmt::print(stderr, "{}\n", done.error().message);
  return done ? 0 : 1;
}
