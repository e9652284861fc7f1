#include <random>

#include "compiler/cost/npu.h"
#include "compiler/cost/order.h"
#include "compiler/executorch/arena.h"
#include "compiler/fit/search.h"
#include "compiler/npu/passes.h"
#include "compiler/npu/text.h"
#include "tests/compiler/support/compiled.h"

namespace neutrond::test {
namespace {

npu::Network network_with_layouts(std::string_view text) {
  npu::Network network = value_of(npu::parse_network(text));
  npu::choose_layouts(network);
  return network;
}

int64_t scratch_of(const npu::Network& network) {
  return cost::scratch_bytes(litert::to_model(network, false));
}

constexpr std::string_view kTwoLayers = R"(
%x = input [1,1,32,8](1,0) @[0,2,3,1]
%a = CONV_2D(%x) : [1,16,32,8](1,0) weights=i8[16,1,1,1] splat(1) scales=[1] bias=i32[16] splat(0)
%r = RELU(%a) : [1,16,32,8](1,0)
%p = PADV2(%r) : [1,16,34,10](1,0) begin=[0,0,1,1]
%y = CONV_2D(%p) : [1,1,32,8](1,0) size=[3,3] weights=i8[1,16,3,3] splat(1) scales=[1] bias=i32[1] splat(0)
output %y @[0,2,3,1]
)";

TEST(ScratchEstimate, PortsPadsAndFusedActivationsTakeNothing) {
  const litert::Model model = litert::to_model(network_with_layouts(kTwoLayers), false);
  EXPECT_EQ(cost::scratch_bytes(model), 16 * 256);
  EXPECT_EQ(cost::work_of(model).multiply_accumulates, 16 * 256 + 16 * 9 * 256);
  EXPECT_EQ(cost::work_of(model).writes, 17 * 256);
}

TEST(ScratchEstimate, OtherPadsAndActivationsAreKernels) {
  EXPECT_EQ(scratch_of(network_with_layouts(R"(
%x = input [100](1,0)
%s = ADD(%x, %x) : [100](1,0)
%r = RELU(%s) : [100](1,0)
%p = PADV2(%r) : [110](1,0) begin=[5]
%y = ABS(%p) : [110](1,0)
output %y
)")),
            210);
}

TEST(Search, ALowerBudgetCostsMoreAndIsMet) {
  fit::Search search(network_with_layouts(kTwoLayers));
  EXPECT_TRUE(search.build(search.route_within(4096)).stretches.empty());
  double cycles = 0;
  for (const int64_t budget : {3000, 1500, 700}) {
    const fit::Banded banded = search.build(search.route_within(budget));
    ASSERT_EQ(banded.stretches.size(), 1);
    EXPECT_LE(scratch_of(banded.network), budget);
    EXPECT_GT(banded.stretches[0].extra_cycles, std::exchange(cycles, banded.stretches[0].extra_cycles));
  }
}

TEST(Order, FinishesOneBranchBeforeTheNext) {
  const std::vector<cost::Buffer> buffers = {{100}, {100}, {1}, {1}, {1}};
  const cost::Task sum{{2, 3}, {2, 3}, {4}};
  const std::vector<cost::Task> abreast = {
      {{}, {}, {0}}, {{}, {}, {1}}, {{0}, {0}, {2}}, {{1}, {1}, {3}}, sum};
  EXPECT_EQ(cost::order_with_lower_peak(abreast, buffers), (std::vector{0, 2, 1, 3, 4}));
  const std::vector<cost::Task> in_turn = {
      {{}, {}, {0}}, {{0}, {0}, {2}}, {{}, {}, {1}}, {{2}, {1}, {3}}, {{1, 3}, {2, 3}, {4}}};
  EXPECT_EQ(cost::order_with_lower_peak(in_turn, buffers), std::nullopt);
}

TEST(Arena, RandomChainsWithSkipsWasteLittle) {
  std::mt19937 random(0);  // NOLINT(cert-msc51-cpp): the test must repeat.
  int64_t arenas = 0;
  int64_t peaks = 0;
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<Lifetime> buffers;
    std::vector<int64_t> levels(40);
    for (int64_t step = 0; step < 30; ++step) {
      const auto bytes = static_cast<int64_t>(1 + random() % 100);
      buffers.push_back({bytes, step, step + static_cast<int64_t>(1 + random() % 4)});
      for (int64_t time = step; time <= buffers.back().last; ++time) levels[time] += bytes;
    }
    arenas += pack_arena(buffers).bytes;
    peaks += std::ranges::max(levels);
  }
  EXPECT_LE(100 * arenas, 101 * peaks);
}

}  // namespace
}  // namespace neutrond::test
