#pragma once

// Settings of malloc. A program calls one of these before it starts a thread.
namespace neutrond {

/// For a process that makes one transfer and exits. It gives no memory back.
void tune_heap_for_transfer();

/// For a process that compiles. It keeps a few megabytes a core for the next job.
void tune_heap_for_compiling();

}  // namespace neutrond
