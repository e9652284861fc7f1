#include "compiler/graph/text/text.h"
#include "tests/server/cache/fixture.h"

namespace neutrond::cache {
namespace {

constexpr std::string_view kModel = R"(
  %x = input f32[1,4]
  %q = quantized_decomposed::quantize_per_tensor.out(%x, 0.05, -3, -128, 127, 1) : i8[1,4]
  %w = const f32[1,4] random(7, -1, 1)
  %y = aten::add.out(%x, %w, 1) : f32[1,4] name="sum"
  %z = delegate "Other" "blob" (%y) : f32[1,4]
  return %q, %z
)";

Fingerprint fingerprint_with(std::string_view before = "", std::string_view after = "") {
  std::string text(kModel);
  text.replace(text.find(before), before.size(), after);
  return {digest_program(parse_program(text).value()), "options", "sdk", "compiler"};
}

class Misses : public CacheFixture {
 protected:
  std::vector<Change> changes_to(const Fingerprint& next) {
    cache->explain_miss("acme", "kws", fingerprint_with());
    return cache->explain_miss("acme", "kws", next).changes;
  }

  std::unique_ptr<Cache> cache = open();
};

TEST_F(Misses, TrainingAndCalibrationChangeOnlyTheWeights) {
  for (const auto& [before, after] :
       {std::pair{"random(7", "random(8"}, {"0.05", "0.06"}, {"-3", "4"}, {"blob", "bulb"}}) {
    EXPECT_EQ(changes_to(fingerprint_with(before, after)), std::vector{Change::weights}) << after;
  }
}

TEST_F(Misses, OperatorsWiringArgumentsAndTypesChangeOnlyTheGraph) {
  for (const auto& [before, after] : {std::pair{"aten::add", "aten::sub"},
                                      {"(%x, %w", "(%w, %x"},
                                      {"%w, 1)", "%w, 2)"},
                                      {"-128", "-127"},
                                      {"const f32[1,4]", "const f32[4]"},
                                      {"return %q, %z", "return %z, %q"}}) {
    EXPECT_EQ(changes_to(fingerprint_with(before, after)), std::vector{Change::graph}) << after;
  }
}

TEST_F(Misses, NamesAndUnusedValuesChangeNothing) {
  EXPECT_TRUE(changes_to(fingerprint_with("sum", "total")).empty());
  EXPECT_TRUE(changes_to(fingerprint_with("%w =", "%u = const f32[1] splat(1)\n%w =")).empty());
}

TEST_F(Misses, AreExplainedInAClauseAfterARestart) {
  Fingerprint now = fingerprint_with();
  EXPECT_EQ(cache->explain_miss("acme", "kws", now).text(), "");
  cache.reset();
  cache = open();
  now.options = now.sdk = now.compiler = "other";
  EXPECT_EQ(cache->explain_miss("acme", "kws", now).text(), "the options, the SDK and the compiler changed");
  cache->purge({});
  EXPECT_TRUE(cache->explain_miss("acme", "kws", now).text().contains("purged"));
  EXPECT_EQ(cache->statistics().disk.writes, 0);
}

TEST_F(Misses, TellNothingOfOtherTenantsOrUnlabelledModels) {
  const Fingerprint now = fingerprint_with();
  cache->explain_miss("acme", "kws", now);
  cache->explain_miss("acme", "", now);
  EXPECT_FALSE(cache->explain_miss("rival", "kws", now).seen_before);
  EXPECT_FALSE(cache->explain_miss("acme", "", now).seen_before);
}

}  // namespace
}  // namespace neutrond::cache
