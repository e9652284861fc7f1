#include "common/host/build_id.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <optional>

#include "common/base/text.h"
#include "common/host/files.h"

namespace neutrond {
namespace {

template <typename Record>
bool read_record(const Descriptor& file, uint64_t offset, Record& record) {
  return pread(file.get(), &record, sizeof record, static_cast<off_t>(offset)) == sizeof record;
}

std::optional<std::string> build_id_in(const Descriptor& file, const ElfW(Phdr) & notes) {
  const uint64_t alignment = notes.p_align == 8 ? 8 : 4;
  ElfW(Nhdr) note{};
  for (uint64_t at = 0; at < notes.p_filesz && read_record(file, notes.p_offset + at, note);) {
    const uint64_t contents = round_up(at + sizeof note + note.n_namesz, alignment);
    std::array<char, 64> id{};
    if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= id.size() &&
        read_record(file, notes.p_offset + contents, id)) {
      return hexadecimal({id.data(), note.n_descsz});
    }
    at = round_up(contents + note.n_descsz, alignment);
  }
  return std::nullopt;
}

}  // namespace

std::string_view version() { return NEUTROND_VERSION; }

Result<std::string> read_build_id(const std::string& executable) {
  const Descriptor file(open(executable.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail(ErrorCode::internal, "cannot read {}: {}", executable, system_error_text());

  ElfW(Ehdr) header{};
  if (read_record(file, 0, header) &&
      std::string_view(reinterpret_cast<const char*>(header.e_ident), SELFMAG) == ELFMAG) {
    ElfW(Phdr) segment{};
    for (int i = 0; i < header.e_phnum && read_record(file, header.e_phoff + i * sizeof segment, segment);
         ++i) {
      if (segment.p_type != PT_NOTE) continue;
      if (auto id = build_id_in(file, segment)) return *std::move(id);
    }
  }
  return fail(ErrorCode::internal, "{} has no build id; it must be an executable linked with --build-id",
              executable);
}

}  // namespace neutrond
