#pragma once

#include <absl/synchronization/mutex.h>

#include <cstdlib>
#ifdef __GLIBC__
#include <malloc.h>
#endif

// Settings of the whole process, for programs that link gRPC.
namespace neutrond {

/// Debian builds Abseil with its deadlock detector on, which records each lock that gRPC takes.
inline void skip_deadlock_detection() { absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }

/// For a process that soon exits. Otherwise each chunk of a transfer faults in what the last one gave back.
inline void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_TOP_PAD, 4 << 20);
#endif
}

}  // namespace neutrond
