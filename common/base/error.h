#pragma once

#include <fmt/core.h>

#include <expected>
#include <string>
#include <utility>

namespace neutrond {

enum class ErrorCode {
  invalid_model,          // The input is damaged, or is not what it should be.
  unsupported_model,      // The input is sound, but uses something that we cannot compile.
  invalid_option,         // The request itself is at fault.
  limit_exceeded,         // A stated limit on size or count.
  toolchain_unavailable,  // No such toolchain, version or target here.
  toolchain_failed,       // The converter crashed, hung, refused or wrote something unusable.
  busy,
  cancelled,
  deadline_exceeded,
  internal,  // Our own bug.
};

/// The one error type. `message` is a whole explanation for the user: the cause, then what to do.
struct Error {
  ErrorCode code = ErrorCode::internal;
  std::string message;
  std::string node;   // The edge node at fault, if there is one.
  std::string seen;   // For a limit: the value seen,
  std::string limit;  // and the limit.
};

template <typename T = void>
using Result = std::expected<T, Error>;

template <typename... Args>
[[nodiscard]] std::unexpected<Error> fail(ErrorCode code, fmt::format_string<Args...> text, Args&&... args) {
  return std::unexpected(Error{.code = code, .message = fmt::format(text, std::forward<Args>(args)...)});
}

}  // namespace neutrond

// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define NEUTROND_JOIN_TOKENS(a, b) a##b
#define NEUTROND_JOIN(a, b) NEUTROND_JOIN_TOKENS(a, b)

/// Returns the error of a failed Result.
#define RETURN_IF_ERROR(expression)                                                             \
  do {                                                                                          \
    if (auto tried_ = (expression); !tried_) return std::unexpected(std::move(tried_).error()); \
  } while (false)

/// `ASSIGN_OR_RETURN(auto graph, parse(text));` unwraps a Result or returns its error.
#define ASSIGN_OR_RETURN(target, expression) \
  NEUTROND_ASSIGN_OR_RETURN(NEUTROND_JOIN(tried_, __LINE__), target, expression)
#define NEUTROND_ASSIGN_OR_RETURN(result, target, expression)     \
  auto result = (expression);                                     \
  if (!result) return std::unexpected(std::move(result).error()); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
