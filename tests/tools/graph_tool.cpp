// Converts between .pte files and the graph's text form. See docs/graph-text.md.

#include <cstdio>
#include <fstream>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "compiler/executorch/reader.h"
#include "compiler/executorch/writer.h"
#include "compiler/graph/text/text.h"

namespace neutrond {
namespace {

constexpr int64_t kBriefDataBytes = 32;
constexpr const char* kUsage =
    "usage: graph_tool to-pte IN.txt OUT.pte\n"
    "       graph_tool to-text IN.pte [--brief]\n"
    "       graph_tool rewrite IN.pte OUT.pte\n";

Result<Bytes> load(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return fail(ErrorCode::invalid_option, "cannot read {}", path);
  std::ostringstream content;
  content << file.rdbuf();
  return Bytes(std::move(content).str());
}

Result<> save(const Program& program, const std::string& path) {
  ASSIGN_OR_RETURN(const Bytes bytes, write_pte(program));
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes.view()).flush()) return fail(ErrorCode::invalid_option, "cannot write {}", path);
  return {};
}

Result<> run(const std::string& command, const std::string& input, const std::string& last) {
  ASSIGN_OR_RETURN(const Bytes bytes, load(input));
  ASSIGN_OR_RETURN(const Program program,
                   command == "to-pte" ? parse_program(bytes.view()) : read_pte(bytes));
  if (command != "to-text") return save(program, last);
  TextStyle style;
  if (last == "--brief") style.max_data_bytes = kBriefDataBytes;
  std::fputs(to_text(program, style).c_str(), stdout);
  return {};
}

bool is_well_formed(const std::vector<std::string>& words) {
  if (words.size() == 2) return words[0] == "to-text";
  if (words.size() != 3) return false;
  return words[0] == "to-text" ? words[2] == "--brief" : words[0] == "to-pte" || words[0] == "rewrite";
}

}  // namespace
}  // namespace neutrond

int main(int argc, char** argv) {
  std::vector<std::string> words(argv + 1, argv + argc);
  if (!neutrond::is_well_formed(words)) {
    std::fputs(neutrond::kUsage, stderr);
    return 2;
  }
  words.resize(3);
  const neutrond::Result<> done = neutrond::run(words[0], words[1], words[2]);
  if (!done) std::fprintf(stderr, "graph_tool: %s\n", done.error().message.c_str());
  return done ? 0 : 1;
}
