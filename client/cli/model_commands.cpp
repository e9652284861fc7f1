#include <filesystem>
#include <set>

#include "client/board/board.h"
#include "client/cli/inputs.h"
#include "client/cli/outputs.h"
#include "client/cli/terminal.h"
#include "client/header/header.h"
#include "client/html/html.h"
#include "client/report/diff.h"
#include "client/report/findings.h"
#include "client/report/json.h"
#include "client/report/text.h"
#include "common/base/quantities.h"
#include "common/base/text.h"
#include "common/report/figures.h"
#include "common/report/wording.h"

namespace neutrond::cli {
namespace {

Result<> add_baseline(const Arguments& arguments, v1::Job& job) {
  if (arguments.baseline_file.empty()) return {};
  RETURN_IF_ERROR(check_outputs({arguments.html_file}, {arguments.baseline_file}));
  const Result<Bytes> text = read_report_file(arguments.baseline_file);
  if (!text) return fail(ErrorCode::invalid_option, "{}", text.error().message);
  ASSIGN_OR_RETURN(const v1::Report saved, report::from_json(text->view(), arguments.baseline_file));
  v1::Gates::Baseline& baseline = *job.mutable_gates()->mutable_baseline();
  for (const auto& [op, count] : report::cpu_operator_counts(saved))
    (*baseline.mutable_cpu_operators())[op] = count;
  v1::Report& figures = *baseline.mutable_report();
  *figures.mutable_summary() = saved.summary();
  *figures.mutable_memory() = saved.memory();
  if (saved.has_estimated_memory()) *figures.mutable_estimated_memory() = saved.estimated_memory();
  return {};
}

bool passes(const v1::Report& report) { return report.run().violations().empty(); }

/// The end of a path tells more than its start.
std::string label_for(const std::string& path) {
  constexpr size_t kMaxLabelBytes = 256;
  const std::string label = valid_utf8(path);
  size_t start = label.size() - std::min(label.size(), kMaxLabelBytes);
  while (is_continuation(label[start])) ++start;
  return label.substr(start);
}

CommandResult<client::Product> submit(const Arguments& arguments, v1::Job job, const std::string& path,
                                      const Bytes& model) {
  if (job.label().empty()) job.set_label(label_for(path));
  ASSIGN_OR_RETURN(const client::Client daemon, daemon_for(arguments));
  ProgressLine progress(!arguments.quiet);
  client::CallOptions options;
  if (progress.is_enabled()) options.progress = std::bind_front(&ProgressLine::show, &progress);
  auto product = daemon.compile(std::move(job), model, options);
  // While a fleet is upgraded, some replicas send no sentences.
  if (product && product->report.overview().empty()) report::add_wording(product->report);
  if (product) return *std::move(product);

  client::Failure& failure = product.error();
  if (failure.kind == client::Failure::Kind::job)
    failure.message = fmt::format("{}: {}", path, failure.message);
  if (!failure.reproduction.empty()) {
    const auto written = write_outputs({{arguments.reproduction_file, failure.reproduction}});
    failure.message += '\n' + (written ? fmt::format("Wrote {}. It holds the failing partition's weights.",
                                                     arguments.reproduction_file)
                                       : written.error().message);
  }
  return std::unexpected(failure);
}

CommandResult<v1::Report> submit_analysis(const Arguments& arguments, v1::Job job, const std::string& path,
                                          const Bytes& model) {
  job.set_analyze_only(true);
  ASSIGN_OR_RETURN(client::Product product, submit(arguments, std::move(job), path, model));
  return std::move(product.report);
}

v1::Gates with_budgets(v1::Gates gates, const board::Profile& board) {
  const auto least = [](bool is_set, int64_t given, int64_t budget) {
    return is_set ? std::min(given, budget) : budget;
  };
  gates.set_max_program(least(gates.has_max_program(), gates.max_program(), board.program_bytes));
  gates.set_max_method_pool(
      least(gates.has_max_method_pool(), gates.max_method_pool(), board.method_pool_bytes));
  gates.set_max_temp_pool(least(gates.has_max_temp_pool(), gates.max_temp_pool(), board.temp_pool_bytes));
  return gates;
}

/// The daemon rewrites or refuses a call to a kernel that the firmware lacks.
Result<> describe_firmware(const board::Profile& board, v1::Options& options) {
  if (!options.executorch().empty() || !options.extra_kernels().empty()) {
    return fail(ErrorCode::invalid_option,
                "--board describes the firmware, so leave out --executorch and --extra-kernel, and set the "
                "profile's `executorch` and `kernels`");
  }
  options.set_executorch(board.executorch);
  if (board.kernels) options.mutable_extra_kernels()->Add(board.kernels->begin(), board.kernels->end());
  return {};
}

/// Reports explain a failed gate, so they are written then too, unless one would replace the baseline.
std::vector<Output> report_outputs(const Arguments& arguments, const std::optional<board::Profile>& board,
                                   const v1::Report& report) {
  std::vector<Output> outputs;
  const bool keeps_baseline = !passes(report) && same_file(arguments.report_file, arguments.baseline_file);
  if (!arguments.report_file.empty() && !keeps_baseline) {
    outputs.push_back({arguments.report_file, Bytes(report::to_json(report))});
  }
  if (!arguments.html_file.empty()) {
    const v1::Gates gates = board ? with_budgets(arguments.job.gates(), *board) : arguments.job.gates();
    outputs.push_back({arguments.html_file, Bytes(report::to_html(report, gates))});
  }
  return outputs;
}

CommandResult<> conclude(const Arguments& arguments, const v1::Report& report, const report::Page& page) {
  const std::string& model = arguments.operands.front();
  for (const std::string& unchecked : report.run().unchecked()) print_warning(unchecked);
  RETURN_IF_ERROR(print(arguments.format == "json"    ? report::to_json(report)
                        : arguments.format == "sarif" ? report::to_sarif(report, model)
                        : arguments.format == "lines" ? report::to_lines(report, model)
                                                      : page.text()));
  if (arguments.format != "lines") {
    for (const std::string& warning : report::warnings_of(report)) print_warning(terminal_line(warning));
    for (const v1::Violation& violation : report.run().violations())
      print_error(fmt::format("{}: {} [{}]", model, terminal_line(violation.text()), violation.rule()));
  }
  if (!passes(report)) return std::unexpected(CommandError(ExitStatus::gate, ""));
  return {};
}

Result<v1::Job> compile_job(const Arguments& arguments, const std::optional<board::Profile>& board) {
  v1::Job job = arguments.job;
  RETURN_IF_ERROR(add_baseline(arguments, job));
  v1::Options& options = *job.mutable_options();
  if (board) {
    ASSIGN_OR_RETURN(*options.mutable_toolchain(), board::toolchain_for(*board, options.toolchain()));
    RETURN_IF_ERROR(describe_firmware(*board, options));
    // The daemon fits the program to the pools. check_board() sees to the rest.
    const v1::Gates gates = with_budgets(job.gates(), *board);
    job.mutable_gates()->set_max_method_pool(gates.max_method_pool());
    job.mutable_gates()->set_max_temp_pool(gates.max_temp_pool());
  }
  if (!arguments.header_file.empty()) {
    ASSIGN_OR_RETURN(*options.mutable_toolchain(), header::toolchain_for(options.toolchain()));
    job.add_artifacts(v1::ARTIFACT_KIND_REPORT);
  } else if (!arguments.header_name.empty()) {
    return fail(ErrorCode::invalid_option, "--header-name needs --header FILE");
  }
  options.set_dump_kernel_selection_code(!arguments.kernel_selection_file.empty());
  job.add_artifacts(v1::ARTIFACT_KIND_PROGRAM);
  job.add_artifacts(v1::ARTIFACT_KIND_KERNEL_SELECTION);
  if (!arguments.report_file.empty() || !arguments.html_file.empty() || arguments.format != "text") {
    job.add_artifacts(v1::ARTIFACT_KIND_REPORT);
  }
  if (!arguments.emit_folder.empty()) {
    for (const auto kind :
         {v1::ARTIFACT_KIND_PAYLOAD, v1::ARTIFACT_KIND_LITERT_MODEL, v1::ARTIFACT_KIND_CONVERTER_LOG}) {
      job.add_artifacts(kind);
    }
  }
  if (!arguments.reproduction_file.empty()) job.add_artifacts(v1::ARTIFACT_KIND_REPRODUCTION);
  return job;
}

/// Empty for an artifact that was not asked for.
std::string path_for(const Arguments& arguments, v1::ArtifactKind kind, int partition) {
  const auto emitted = [&](const char* extension) {
    return arguments.emit_folder.empty()
               ? ""
               : fmt::format("{}/partition-{}.{}", arguments.emit_folder, partition, extension);
  };
  switch (kind) {
    case v1::ARTIFACT_KIND_PROGRAM: return arguments.output_file;
    case v1::ARTIFACT_KIND_KERNEL_SELECTION: return arguments.kernel_selection_file;
    case v1::ARTIFACT_KIND_PAYLOAD: return emitted("payload");
    case v1::ARTIFACT_KIND_LITERT_MODEL: return emitted("tflite");
    case v1::ARTIFACT_KIND_CONVERTER_LOG: return emitted("log");
    default: return "";
  }
}

/// An earlier run with more partitions would leave files that seem to belong to this one.
void remove_stale_partitions(const Arguments& arguments, const std::vector<Output>& written) {
  std::set<std::string> fresh;
  for (const Output& output : written) fresh.insert(output.path);
  std::error_code ignored;
  for (int i = 0; std::filesystem::exists(path_for(arguments, v1::ARTIFACT_KIND_PAYLOAD, i), ignored); ++i) {
    for (const auto kind :
         {v1::ARTIFACT_KIND_PAYLOAD, v1::ARTIFACT_KIND_LITERT_MODEL, v1::ARTIFACT_KIND_CONVERTER_LOG}) {
      if (const std::string path = path_for(arguments, kind, i); !fresh.contains(path))
        std::filesystem::remove(path, ignored);
    }
  }
}

/// A header is for some board. What does not suit this one suits none.
board::Profile roomiest_board(const v1::Job& job, const v1::Report& report) {
  return {.sdk = report.toolchain().version(),
          .executorch = job.options().executorch(),
          .program_bytes = INT64_MAX,
          .method_pool_bytes = INT64_MAX,
          .temp_pool_bytes = INT64_MAX,
          .weight_streaming = true};
}

/// Whoever names the reference toolchain knows what it is for.
bool is_for_a_host_by_default(const v1::Job& job, const v1::Report& report) {
  return job.options().toolchain().empty() && report.toolchain().backend() == kReferenceBackend &&
         report.summary().partitions() > 0;
}

Result<> check_board(const board::Profile& board, client::Product& product) {
  ASSIGN_OR_RETURN(const auto inspection, inspect::inspect(product.bytes_of(v1::ARTIFACT_KIND_PROGRAM)));
  const board::Verdict verdict = board::check(board, inspection, product.report.toolchain().version());
  v1::Run& run = *product.report.mutable_run();
  for (const std::string& mismatch : verdict.mismatches) {
    v1::Violation& violation = *run.add_violations();
    violation.set_rule("gate.board");
    violation.set_text(mismatch);
  }
  run.mutable_unchecked()->Add(verdict.unchecked.begin(), verdict.unchecked.end());
  return {};
}

}  // namespace

CommandResult<> compile(const Arguments& arguments) {
  const auto began = std::chrono::steady_clock::now();
  const std::string& path = arguments.operands.front();
  if (arguments.output_file.empty() && arguments.header_file.empty())
    return fail(ErrorCode::invalid_option, "-o FILE is missing: where should the program go?");
  // Only a report may replace the baseline.
  RETURN_IF_ERROR(check_outputs({arguments.output_file, arguments.header_file,
                                 arguments.kernel_selection_file, arguments.reproduction_file},
                                {arguments.baseline_file}));
  ASSIGN_OR_RETURN(const Bytes model, read_model(arguments, path));
  ASSIGN_OR_RETURN(const auto board, read_board(arguments.board_file));
  ASSIGN_OR_RETURN(const v1::Job job, compile_job(arguments, board));
  if (std::error_code error; !arguments.emit_folder.empty()) {
    std::filesystem::create_directories(arguments.emit_folder, error);
    if (error)
      return fail(ErrorCode::invalid_option, "cannot make {}: {}", arguments.emit_folder, error.message());
  }
  RETURN_IF_ERROR(
      check_outputs({arguments.output_file, arguments.header_file, arguments.report_file, arguments.html_file,
                     arguments.kernel_selection_file, arguments.reproduction_file},
                    {path, arguments.board_file}));

  const bool reads_program = board || !arguments.header_file.empty();
  ASSIGN_OR_RETURN(client::Product product, submit(arguments, job, path, model));
  if (reads_program)
    RETURN_IF_ERROR(check_board(board.value_or(roomiest_board(job, product.report)), product));

  const bool passed = passes(product.report);
  std::vector<Output> outputs = report_outputs(arguments, board, product.report);
  for (const auto& [kind, partition, bytes] : product.artifacts) {
    const std::string place = path_for(arguments, kind, partition.value_or(0));
    if (passed && !place.empty()) outputs.push_back({place, bytes});
  }
  if (passed && !arguments.header_file.empty()) {
    ASSIGN_OR_RETURN(std::string text,
                     header::to_header(arguments.header_name.empty() ? "model" : arguments.header_name,
                                       product.bytes_of(v1::ARTIFACT_KIND_PROGRAM), product.report));
    outputs.push_back({arguments.header_file, Bytes(std::move(text))});
  }
  RETURN_IF_ERROR(write_outputs(outputs));
  if (passed) remove_stale_partitions(arguments, outputs);
  if (!arguments.kernel_selection_file.empty() &&
      product.bytes_of(v1::ARTIFACT_KIND_KERNEL_SELECTION).empty()) {
    print_warning(fmt::format("the program uses no NPU kernel, so {} was not written",
                              arguments.kernel_selection_file));
  }
  const bool shows_summary = !arguments.quiet && arguments.format == "text";
  if (!shows_summary && passed && is_for_a_host_by_default(job, product.report)) {
    print_warning(fmt::format(
        "{} runs only on a host, not on a board, because the daemon has no SDK from NXP. Name a daemon that "
        "has one, or pass --toolchain reference if that is what you want",
        arguments.output_file));
  }

  report::Page page = new_page();
  if (shows_summary) {
    const std::string& result = arguments.output_file.empty() ? arguments.header_file : arguments.output_file;
    page.line(passed ? fmt::format("{} -> {}", path, result) : path, report::Tone::strong);
    report::add_summary(page, product.report);
    page.field("compiled in", duration_text(std::chrono::steady_clock::now() - began));
    if (product.report.summary().cpu_nodes() > 0)
      page.line("`neutronc analyze` says why nodes stay on the CPU.", report::Tone::faint);
  }
  return conclude(arguments, product.report, page);
}

CommandResult<> analyze(const Arguments& arguments) {
  const std::string& path = arguments.operands.front();
  ASSIGN_OR_RETURN(const Bytes model, read_model(arguments, path));
  ASSIGN_OR_RETURN(const auto board, read_board(arguments.board_file));
  v1::Job job = arguments.job;
  RETURN_IF_ERROR(add_baseline(arguments, job));
  RETURN_IF_ERROR(check_outputs({arguments.report_file, arguments.html_file}, {path, arguments.board_file}));
  if (board) {
    if (const std::string& rules = job.options().rules(); !rules.empty() && !board->sdk.starts_with(rules)) {
      return fail(ErrorCode::invalid_option,
                  "the board has SDK {}, and --rules names {}; leave out one of them", board->sdk, rules);
    }
    job.mutable_options()->set_rules(board->sdk);
    RETURN_IF_ERROR(describe_firmware(*board, *job.mutable_options()));
    v1::Gates& gates = *job.mutable_gates() = with_budgets(job.gates(), *board);
    if (board->kernels)
      gates.mutable_kernels()->mutable_names()->Add(board->kernels->begin(), board->kernels->end());
  }

  ASSIGN_OR_RETURN(const v1::Report report, submit_analysis(arguments, job, path, model));
  RETURN_IF_ERROR(write_outputs(report_outputs(arguments, board, report)));
  report::Page page = new_page();
  if (!arguments.quiet) report::add_analysis(page, report);
  return conclude(arguments, report, page);
}

CommandResult<> diff(const Arguments& arguments) {
  std::vector<v1::Report> reports;
  for (const std::string& path : arguments.operands) {
    ASSIGN_OR_RETURN(const Bytes contents, read_model_or_report(arguments, path));
    if (report::looks_like_json(contents.view())) {
      ASSIGN_OR_RETURN(reports.emplace_back(), report::from_json(contents.view(), path));
    } else {
      ASSIGN_OR_RETURN(reports.emplace_back(), submit_analysis(arguments, arguments.job, path, contents));
    }
  }
  report::Page page = new_page();
  page.line(fmt::format("{} -> {}", arguments.operands[0], arguments.operands[1]), report::Tone::strong);
  report::add_difference(page, reports[0], reports[1]);
  return print(page.text());
}

CommandResult<> inspect_file(const Arguments& arguments) {
  const std::string& path = arguments.operands.front();
  ASSIGN_OR_RETURN(const auto board, read_board(arguments.board_file));
  ASSIGN_OR_RETURN(const Bytes file, read_program(path));
  const auto inspection = inspect::inspect(file);
  if (!inspection) return fail(inspection.error().code, "{}: {}", path, inspection.error().message);

  const bool json = arguments.format == "json";
  if (!board) return print(json ? inspect::to_json(*inspection) : inspect::to_text(*inspection));
  const board::Verdict verdict = board::check(*board, *inspection);
  RETURN_IF_ERROR(print(json ? board::to_json(*board, verdict, *inspection)
                             : inspect::to_text(*inspection) + board::to_text(*board, verdict)));
  if (!verdict.fits())
    return std::unexpected(CommandError(ExitStatus::gate, fmt::format("{} does not suit the board", path)));
  return {};
}

}  // namespace neutrond::cli
