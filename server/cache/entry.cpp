#include "server/cache/entry.h"

#include "server/cache/checksum.h"
#include "server/cache/little_endian.h"

namespace neutrond::cache {
namespace {

constexpr std::string_view kEntryMagic = "NDCE";
/// Parts hold FlatBuffers and tensors, which are read in place.
constexpr uint64_t kPartAlignment = 16;

/// Reads fields in order. Past the end it gives empty fields, and `ok()` turns false.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : bytes_(bytes) {}

  std::string_view take(uint64_t size) {
    ok_ = ok_ && size <= remaining();
    if (!ok_) return {};
    offset_ += size;
    return bytes_.substr(offset_ - size, size);
  }
  uint64_t number(size_t width) { return from_little_endian(take(width)); }
  void align() { take(round_up(offset_, kPartAlignment) - offset_); }

  bool ok() const { return ok_; }
  uint64_t offset() const { return offset_; }
  uint64_t remaining() const { return bytes_.size() - offset_; }

 private:
  std::string_view bytes_;
  uint64_t offset_ = 0;
  bool ok_ = true;
};

std::optional<Key> read_key(FieldReader& reader) {
  if (reader.take(kEntryMagic.size()) != kEntryMagic || reader.number(4) != kEntryFormat) return std::nullopt;
  const std::optional<Digest> digest = Digest::from_raw(reader.take(Digest::kSize));
  const uint64_t level = reader.number(4);
  const std::string_view sdk_version = reader.take(reader.number(4));
  if (!reader.ok() || level > std::to_underlying(Level::partition)) return std::nullopt;
  return Key{static_cast<Level>(level), *digest, std::string(sdk_version)};
}

}  // namespace

EncodedEntry::EncodedEntry(const Entry& entry) {
  std::string header(kEntryMagic);
  header += little_endian(kEntryFormat, 4);
  header += entry.key.digest.raw();
  header += little_endian(std::to_underlying(entry.key.level), 4);
  header += little_endian(entry.key.sdk_version.size(), 4) + entry.key.sdk_version;
  header += little_endian(entry.compute_time.count());
  header += little_endian(entry.parts.size(), 4);
  for (const Bytes& part : entry.parts) header += little_endian(part.size());
  append(Bytes(std::move(header)));

  for (const Bytes& part : entry.parts) {
    align();
    append(part);
  }
  append(Bytes(checksum(pieces_)));
}

void EncodedEntry::append(Bytes piece) {
  size_ += piece.size();
  if (!piece.empty()) pieces_.push_back(std::move(piece));
}

void EncodedEntry::align() { append(Bytes(std::string(round_up(size_, kPartAlignment) - size_, '\0'))); }

std::expected<Entry, std::string> decode_entry(const Bytes& stored, const Digest& expected_key) {
  if (stored.size() < kChecksumSize) return std::unexpected("it is cut short");
  const Bytes body = stored.slice(0, stored.size() - kChecksumSize);
  if (checksum(body) != stored.view().substr(body.size())) {
    return std::unexpected("its checksum does not match");
  }

  FieldReader reader(body.view());
  std::optional<Key> key = read_key(reader);
  if (!key) return std::unexpected("its format is unknown");
  if (key->digest != expected_key) return std::unexpected("it belongs to another key");

  Entry entry{.key = *std::move(key), .compute_time = std::chrono::nanoseconds(reader.number(8))};
  FieldReader sizes(reader.take(8 * reader.number(4)));
  while (reader.ok() && sizes.remaining() > 0) {
    reader.align();
    const uint64_t start = reader.offset();
    entry.parts.push_back(stored.slice(start, reader.take(sizes.number(8)).size()));
  }
  if (!reader.ok() || reader.remaining() > 0) return std::unexpected("its parts do not add up to its size");
  return entry;
}

std::optional<Key> peek_key(std::string_view head) {
  FieldReader reader(head);
  return read_key(reader);
}

}  // namespace neutrond::cache
