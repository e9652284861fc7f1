#pragma once

#include <absl/synchronization/mutex.h>

// Settings for programs that link gRPC.
namespace neutrond {

/// For GRPC_ARG_TCP_MIN_READ_CHUNK_SIZE. Otherwise a new connection reads a model 8 KiB at a time.
inline constexpr int kSocketReadBytes = 128 << 10;

/// Debian builds Abseil with its deadlock detector on, which records each lock that gRPC takes.
inline void skip_deadlock_detection() { absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }

}  // namespace neutrond
