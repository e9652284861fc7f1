#include "server/jobs/compile/compile.h"

#include "compiler/executorch/reader.h"
#include "server/cache/entry.h"
#include "server/toolchain/toolchains.h"
#include "tests/server/cache/fixture.h"

namespace neutrond::cache {
namespace {

class PartitionCache : public CacheFixture {
 protected:
  jobs::Compiled compile_example() {
    const Program program = read_pte(Bytes(read_file("examples/shapes.pte"))).value();
    const auto cache = open();
    return jobs::compile(program, {}, {}, {toolchains.select("reference").value(), *cache}).value();
  }

  const Toolchains toolchains = Toolchains::probe({}).value();
};

TEST_F(PartitionCache, ReplacesAnUnusableEntryWhoseChecksumIsRight) {
  const jobs::Compiled first = compile_example();
  for (const fs::path& file : fs::directory_iterator(in_cache("entries"))) {
    const EncodedEntry without_parts(Entry{peek_key(read_file(file)).value()});
    std::string stored;
    for (const Bytes& piece : without_parts.pieces()) stored += piece.view();
    write_file(file, stored);
  }

  for (const bool reused : {false, true}) {
    const jobs::Compiled again = compile_example();
    EXPECT_EQ(again.partitions.at(0).reused, reused);
    EXPECT_EQ(again.program, first.program);
  }
  EXPECT_EQ(log(), "");
}

}  // namespace
}  // namespace neutrond::cache
