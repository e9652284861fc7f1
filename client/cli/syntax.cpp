#include "client/cli/syntax.h"

#include <charconv>
#include <cmath>

#include "client/header/header.h"
#include "common/base/quantities.h"
#include "common/base/text.h"

namespace neutrond::cli {
namespace {

using Value = const std::string&;

template <std::string Arguments::* field>
Result<> set_text(Arguments& arguments, Value value) {
  arguments.*field = value;
  return {};
}

template <std::string client::Settings::* field>
Result<> set_connection(Arguments& arguments, Value value) {
  arguments.connection.*field = value;
  return {};
}

template <void (v1::Options::*set)(bool)>
Result<> turn_on(Arguments& arguments, Value /*value*/) {
  (arguments.job.mutable_options()->*set)(true);
  return {};
}

/// `place` gives the string to fill: a field, or a new item of a list.
template <std::string* (v1::Options::*place)()>
Result<> set_option(Arguments& arguments, Value value) {
  *(arguments.job.mutable_options()->*place)() = valid_utf8(value);
  return {};
}

template <void (v1::Gates::*set)(double)>
Result<> set_share(Arguments& arguments, Value value) {
  const char* end = value.data() + value.size() - (value.ends_with('%') ? 1 : 0);
  double share = -1;
  if (std::from_chars(value.data(), end, share).ptr != end || !(share >= 0 && share <= 100)) {
    return fail(ErrorCode::invalid_option, "'{}' is not a percentage from 0 to 100", value);
  }
  // Whoever writes 0.9 means 90%, and would get a gate that never closes.
  if (share > 0 && share <= 1 && !value.ends_with('%')) {
    return fail(ErrorCode::invalid_option, "this is a percentage; write {:g}, or {}% if you mean that",
                share * 100, value);
  }
  (arguments.job.mutable_gates()->*set)(share);
  return {};
}

template <void (v1::Gates::*set)(int64_t)>
Result<> set_budget(Arguments& arguments, Value value) {
  ASSIGN_OR_RETURN(const int64_t bytes, parse_size(value));
  (arguments.job.mutable_gates()->*set)(bytes);
  return {};
}

Result<> set_max_partitions(Arguments& arguments, Value value) {
  ASSIGN_OR_RETURN(const int64_t count, parse_count(value, 0, 1'000'000));
  arguments.job.mutable_gates()->set_max_partitions(count);
  return {};
}

Result<> set_max_time(Arguments& arguments, Value value) {
  ASSIGN_OR_RETURN(const std::chrono::duration<double> time, parse_short_duration(value));
  arguments.job.mutable_gates()->set_max_time(time.count());
  return {};
}

Result<> set_min_snr(Arguments& arguments, Value value) {
  const char* end = value.data() + value.size() - (value.ends_with("dB") ? 2 : 0);
  double decibels = NAN;
  if (std::from_chars(value.data(), end, decibels).ptr != end || !std::isfinite(decibels))
    return fail(ErrorCode::invalid_option, "'{}' is not a number of decibels", value);
  arguments.job.mutable_gates()->set_min_snr_db(decibels);
  return {};
}

Result<> set_timeout(Arguments& arguments, Value value) {
  ASSIGN_OR_RETURN(const auto time, parse_duration(value));
  arguments.connection.timeout = time.count() > 0 ? std::optional(time) : std::nullopt;
  return {};
}

Result<> set_retry(Arguments& arguments, Value value) {
  ASSIGN_OR_RETURN(arguments.connection.retry, parse_duration(value));
  arguments.connection.first_contact = arguments.connection.retry;
  return {};
}

Result<> set_header_name(Arguments& arguments, Value name) {
  arguments.header_name = name;
  return header::check_name(name);
}

/// For a flag that takes any value.
template <auto change>
Result<> just(Arguments& arguments, Value value) {
  change(arguments, value);
  return {};
}

void set_token_file(Arguments& arguments, Value path) {
  arguments.connection.token.clear();
  arguments.connection.token_server.clear();
  arguments.connection.token_file = path;
}
void allow_insecure_token(Arguments& arguments, Value /*value*/) {
  arguments.connection.insecure_token = true;
}
void set_layout_conversion(Arguments& arguments, Value where) {
  arguments.job.mutable_options()->set_layout_conversion(where == "cpu" ? v1::LAYOUT_CONVERSION_CPU
                                                                        : v1::LAYOUT_CONVERSION_NPU);
}
void set_label(Arguments& arguments, Value label) { arguments.job.set_label(valid_utf8(label)); }
void bypass_cache(Arguments& arguments, Value /*value*/) { arguments.job.set_no_cache(true); }
void be_quiet(Arguments& arguments, Value /*value*/) { arguments.quiet = true; }
void require_full_npu(Arguments& arguments, Value /*value*/) {
  arguments.job.mutable_gates()->set_require_full_npu(true);
}
void purge_key(Arguments& arguments, Value key) { arguments.purges.emplace_back().set_key(valid_utf8(key)); }
void purge_sdk(Arguments& arguments, Value sdk) {
  arguments.purges.emplace_back().set_sdk_version(valid_utf8(sdk));
}
void purge_all(Arguments& arguments, Value /*value*/) { arguments.purges.emplace_back().set_all(true); }

constexpr Flag kServerFlags[] = {
    {"--server", "ADDRESS",
     "unix:PATH, HOST:PORT or grpcs://HOST:PORT [NEUTROND_SERVER, or the per-user daemon]",
     set_connection<&client::Settings::server>},
    {"--token-file", "FILE", "A bearer token [NEUTROND_TOKEN, NEUTROND_TOKEN_FILE]", just<set_token_file>},
    {"--insecure-token", "", "Send it to another machine even without TLS [NEUTROND_INSECURE_TOKEN]",
     just<allow_insecure_token>},
    {"--server-ca", "FILE", "Trust this authority [NEUTROND_SERVER_CA]",
     set_connection<&client::Settings::server_ca_file>},
    {"--client-cert", "FILE", "For mutual TLS [NEUTROND_CLIENT_CERT]",
     set_connection<&client::Settings::client_certificate_file>},
    {"--client-key", "FILE", "Its key [NEUTROND_CLIENT_KEY]",
     set_connection<&client::Settings::client_key_file>},
    {"--timeout", "TIME", "Give up after this long: 30 (seconds), 10m", set_timeout},
    {"--retry", "TIME", "Keep trying a busy or absent daemon for this long [60s; 4s if it never answered]",
     set_retry},
};

constexpr Flag kModelFlags[] = {
    {"--toolchain", "NAME", "reference, neutron or neutron@VERSION [the daemon's one SDK, or reference]",
     set_option<&v1::Options::mutable_toolchain>},
    {"--target", "CHIP", "The chip [imxrt700]", set_option<&v1::Options::mutable_target>},
    {"--rules", "VERSION", "Without an SDK, apply the limits of this release [the newest]",
     set_option<&v1::Options::mutable_rules>},
    {"--executorch", "VERSION",
     "The firmware's ExecuTorch release, which decides its CPU kernels [the newest]",
     set_option<&v1::Options::mutable_executorch>},
    {"--extra-kernel", "NAME", "The firmware adds this CPU kernel to ExecuTorch's: sort.values; repeatable",
     set_option<&v1::Options::add_extra_kernels>},
    {"--exclude-operator", "OP", "Keep this operator on the CPU: add or aten::add; repeatable",
     set_option<&v1::Options::add_excluded_operators>},
    {"--exclude-node", "NAME", "Keep this node on the CPU; repeatable",
     set_option<&v1::Options::add_excluded_nodes>},
    {"--no-rewrites", "", "Use only what ExecuTorch's own backend uses",
     turn_on<&v1::Options::set_no_rewrites>},
    {"--int8-inputs", "", "Take quantized inputs as int8", turn_on<&v1::Options::set_int8_inputs>},
    {"--int8-outputs", "", "Give quantized outputs as int8", turn_on<&v1::Options::set_int8_outputs>},
    {"--channels-last-inputs", "", "Take images in NHWC order",
     turn_on<&v1::Options::set_channels_last_inputs>},
    {"--channels-last-outputs", "", "Give images in NHWC order",
     turn_on<&v1::Options::set_channels_last_outputs>},
    {"--layout-conversion", "npu|cpu", "Who transposes between NCHW and NHWC [npu]",
     just<set_layout_conversion>},
    {"--label", "TEXT", "The model's name in reports and logs [its path]", just<set_label>},
    {"--no-cache", "", "Neither read nor write the cache", just<bypass_cache>},
};

constexpr Flag kConverterFlags[] = {
    {"--fetch-constants-to-sram", "", "Stream weights from flash to SRAM",
     turn_on<&v1::Options::set_fetch_constants_to_sram>},
    {"--kernel-selection", "FILE", "Write the C file that registers only the NPU kernels in use",
     set_text<&Arguments::kernel_selection_file>},
    {"--profiling", "", "Build microcode that profiles itself; --emit gets the converter's logs",
     turn_on<&v1::Options::set_use_profiling>},
    {"--strict", "", "Fail when the converter refuses a node, instead of moving it to the CPU",
     turn_on<&v1::Options::set_strict>},
    {"--diagnose", "", "After a crash or a hang, find the node at fault",
     turn_on<&v1::Options::set_diagnose>},
    {"--reproduction", "FILE", "After a failure, write a tar file that reproduces it for NXP",
     set_text<&Arguments::reproduction_file>},
};

constexpr Flag kBoardFlag{"--board", "FILE", "The program must suit this board profile",
                          set_text<&Arguments::board_file>};

constexpr Flag kGateFlags[] = {
    {"--require-full-npu", "", "Every node must be on the NPU", just<require_full_npu>},
    {"--min-npu-share", "PERCENT", "This share of the nodes must be",
     set_share<&v1::Gates::set_min_npu_share>},
    {"--min-npu-mac-share", "PERCENT", "This share of the multiply-accumulates must be",
     set_share<&v1::Gates::set_min_npu_mac_share>},
    {"--max-partitions", "N", "The most delegate calls", set_max_partitions},
    {"--max-program", "SIZE", "The budget for the program: 4096, 512KiB, 2MiB",
     set_budget<&v1::Gates::set_max_program>},
    {"--max-ram", "SIZE", "The budget for both pools. Layers run in bands to meet it",
     set_budget<&v1::Gates::set_max_ram>},
    {"--max-method-pool", "SIZE", "The budget for planned arenas",
     set_budget<&v1::Gates::set_max_method_pool>},
    {"--max-temp-pool", "SIZE", "The budget for the NPU's scratch memory. Layers run in bands to meet it",
     set_budget<&v1::Gates::set_max_temp_pool>},
    {"--max-time", "TIME", "The longest estimated time of one run: 500us, 20ms, 1.5s", set_max_time},
    {"--min-snr", "DB", "The least accuracy of any output, as the quantizer measured it", set_min_snr},
    {"--baseline", "FILE", "Nothing may be worse than in this report", set_text<&Arguments::baseline_file>},
    kBoardFlag,
};

constexpr Flag kProgramFlags[] = {
    {"-o,--output", "FILE", "The compiled .pte (required without --header)",
     set_text<&Arguments::output_file>},
    {"--header", "FILE", "The program as a C header for firmware; needs NXP's SDK",
     set_text<&Arguments::header_file>},
    {"--header-name", "NAME", "The header defines NAME_pte and macros that start with NAME_ [model]",
     set_header_name},
    {"--emit", "DIR", "Write each partition's .tflite and payload here", set_text<&Arguments::emit_folder>},
};

constexpr Flag kReportFlags[] = {
    {"--report", "FILE", "Write the report as JSON", set_text<&Arguments::report_file>},
    {"--html", "FILE", "Write the report as one web page", set_text<&Arguments::html_file>},
    {"--format", "text|json|sarif|lines", "What to print [text]", set_text<&Arguments::format>},
    {"-q,--quiet", "", "Print only warnings and errors", just<be_quiet>},
};

constexpr Flag kFormatFlag{"--format", "text|json", "What to print [text]", set_text<&Arguments::format>};

constexpr Flag kPurgeFlags[] = {
    {"--key", "KEY", "The entry with this key, a report's run.cacheKey", just<purge_key>},
    {"--sdk", "VERSION", "All that this SDK had a hand in", just<purge_sdk>},
    {"--all", "", "Everything", just<purge_all>},
};

Command make_root() {
  const FlagGroup server{"Server", kServerFlags};
  const FlagGroup model{"Compiler", kModelFlags};
  const FlagGroup gates{"Gates (exit status 3)", kGateFlags};
  const FlagGroup format{"Output", {&kFormatFlag, 1}};
  const Operand input{"MODEL", "A quantized .pte that has not been delegated to Neutron"};
  return {
      .name = "neutronc",
      .summary = "Compiles ExecuTorch models for NXP's eIQ Neutron NPU.",
      .subcommands =
          {
              {.name = "compile",
               .summary = "Compile a model",
               .run = compile,
               .operands = {input},
               .groups = {{"Output", kProgramFlags},
                          {"Output", kReportFlags},
                          model,
                          {"NXP's converter", kConverterFlags},
                          gates,
                          server},
               .footer = "Examples:\n"
                         "  neutronc compile model.pte -o host.pte --toolchain reference\n"
                         "  neutronc compile model.pte -o firmware.pte --board evk.toml --require-full-npu"},
              {.name = "analyze",
               .summary = "Say what stays on the CPU, why, and whether the model fits",
               .run = analyze,
               .operands = {input},
               .groups = {{"Output", kReportFlags}, model, gates, server},
               .footer = "Examples:\n"
                         "  neutronc analyze model.pte --report baseline.json\n"
                         "  neutronc analyze model.pte --baseline baseline.json --format sarif"},
              {.name = "diff",
               .summary = "Compare two models or reports",
               .run = diff,
               .operands = {{"BEFORE", "A .pte, or a report"}, {"AFTER", "Likewise"}},
               .groups = {model, server},
               .footer = "Example:\n  neutronc diff baseline.json model.pte"},
              {.name = "inspect",
               .summary = "Explain a compiled file, without a daemon",
               .run = inspect_file,
               .operands = {{"FILE", "A delegated .pte, a payload or a converted .tflite"}},
               .groups = {format, {gates.title, {&kBoardFlag, 1}}},
               .footer = "Example:\n  neutronc inspect firmware.pte --board evk.toml"},
              {.name = "board",
               .summary = "Check a board profile, and print it as JSON",
               .run = show_board,
               .operands = {{"FILE", "A board profile"}}},
              {.name = "status",
               .summary = "Show a daemon's toolchains, limits and load",
               .run = show_status,
               .groups = {format, server}},
              {.name = "cache",
               .summary = "Show or purge a daemon's cache",
               .run = show_cache,
               .groups = {format, server},
               .subcommands = {{.name = "stats",
                                .summary = "Show hits, misses and sizes (the default)",
                                .run = show_cache,
                                .groups = {format, server}},
                               {.name = "purge",
                                .summary = "Remove entries",
                                .run = purge_cache,
                                .groups = {{"What to remove", kPurgeFlags}, server},
                                .footer = "Example:\n  neutronc cache purge --sdk 3.1.3"}}},
              {.name = "daemon",
               .summary = "Control the per-user daemon",
               .subcommands =
                   {{.name = "start",
                     .summary = "Start it if need be, and print its address",
                     .run = start_daemon},
                    {.name = "stop", .summary = "Stop it once its jobs have ended", .run = stop_daemon}}},
              {.name = "completion",
               .summary = "Print a shell's completion script",
               .run = print_completion,
               .operands = {{"SHELL", "bash or zsh"}},
               .footer = "Example:\n  source <(neutronc completion bash)"},
          },
      .footer =
          "Examples:\n"
          "  neutronc analyze model.pte\n"
          "  neutronc compile model.pte -o out.pte\n\n"
          "Exit status: 0 done; 1 the model or the toolchain failed; 2 usage; 3 a gate failed;\n"
          "4 the daemon is unreachable or busy, or refuses the caller.",
  };
}

}  // namespace

const Command& root_command() {
  static const Command kRoot = make_root();
  return kRoot;
}

}  // namespace neutrond::cli
