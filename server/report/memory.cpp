#include <algorithm>

#include "common/formats/payload/facts.h"
#include "common/formats/payload/temp_pool.h"
#include "common/report/figures.h"
#include "server/report/complete.h"

namespace neutrond::report {
namespace {

void set_figure(v1::MemoryFigure& figure, int64_t bytes, v1::Provenance provenance) {
  figure.set_bytes(bytes);
  figure.set_provenance(provenance);
}

/// Also sets each operator's level in that pool.
v1::MemoryFigure count_temp_pool(v1::Report& report, v1::Provenance provenance) {
  int64_t most = 0;
  for (const v1::MethodReport& method : report.methods()) {
    for (const v1::Step& step : method.steps()) most = std::max(most, step.temp_pool_bytes());
  }
  int64_t most_without_overhead = most;

  const bool estimates = provenance == v1::PROVENANCE_ESTIMATED;
  for (v1::PartitionReport& partition : *report.mutable_partitions()) {
    const v1::ConverterFacts& reported = partition.converter();
    for (v1::LiteRtOperator& op : *partition.mutable_operators()) {
      const ConverterFacts facts = estimates ? ConverterFacts{.scratch_bytes = op.estimated_live_bytes()}
                                             : ConverterFacts{.scratch_bytes = reported.scratch_bytes(),
                                                              .profile_bytes = reported.profile_bytes(),
                                                              .debug_bytes = reported.debug_bytes(),
                                                              .streaming_bytes = reported.streaming_bytes()};
      op.set_temp_pool_bytes(partition.runtime_buffer_bytes() + temp_pool::converter_bytes(facts));
      most = std::max(most, op.temp_pool_bytes());
      most_without_overhead = std::max(
          most_without_overhead, partition.transposition_buffer_bytes() + temp_pool::unaligned_bytes(facts));
    }
  }
  v1::MemoryFigure figure;
  set_figure(figure, most, provenance);
  figure.set_overhead_bytes(most - most_without_overhead);
  return figure;
}

}  // namespace

void add_memory_needs(v1::Report& report) {
  int64_t constants = 0;
  int64_t arena = 0;
  for (const v1::MethodReport& method : report.methods()) {
    constants += method.constant_bytes();
    arena = std::max(arena, method.arena_bytes());
  }
  for (const v1::PartitionReport& partition : report.partitions()) constants += partition.weight_bytes();

  v1::Memory& memory = *report.mutable_memory();
  set_figure(*memory.mutable_program(), constants, v1::PROVENANCE_ESTIMATED);
  set_figure(*memory.mutable_method_pool(), arena, v1::PROVENANCE_EXACT);
  *memory.mutable_temp_pool() = count_temp_pool(report, v1::PROVENANCE_ESTIMATED);
  *memory.mutable_ram() = ram_of(memory);
  if (report.toolchain().backend() != kNeutronBackend) return;

  *report.mutable_estimated_memory() = memory;
  set_figure(*memory.mutable_program(), report.summary().program_bytes(), v1::PROVENANCE_EXACT);
  *memory.mutable_temp_pool() = count_temp_pool(report, v1::PROVENANCE_REPORTED);
  *memory.mutable_ram() = ram_of(memory);
}

}  // namespace neutrond::report
