#include "compiler/aten/decompose.h"

#include "compiler/graph/text/text.h"
#include "compiler/graph/text/verifier.h"
#include "tests/compiler/support/compiled.h"

namespace neutrond::aten {
namespace {

using test::Names;

/// Nodes whose overload is `default` are ATen ones. Graph text takes `relu_` for a kernel that overwrites its
/// operand, so the ATen operator is written `relu.in_place`.
Result<Graph> decomposed(std::string text) {
  std::ranges::replace(text, ';', '\n');
  Graph graph = test::value_of(parse_graph(text));
  std::vector<bool> is_aten;
  is_aten.reserve(graph.nodes.size());
  for (Node& node : graph.nodes) {
    if (node.overload == "in_place") node.op += '_';
    is_aten.push_back(node.overload == "default" || node.overload == "in_place");
  }
  RETURN_IF_ERROR(decompose(graph, is_aten));
  RETURN_IF_ERROR(verify(graph));
  return graph;
}

Names calls(const std::string& text) {
  Names result;
  const Graph graph = test::value_of(decomposed(text));
  for (const Node& node : graph.nodes)
    result.push_back(fmt::format("{} {}.{}", node.name, node.op.substr(6), node.overload));
  return result;
}

TEST(Decompose, TheNodeThatDoesTheWorkKeepsTheName) {
  EXPECT_EQ(calls("%x = input f32[2,3,4]; %w = input f32[5,4]; %y = aten::linear.default(%x, %w, none) : "
                  "f32[2,3,5]; return %y"),
            (Names{"y.1 view_copy.out", "y.2 permute_copy.out", "y mm.out", "y.3 view_copy.out"}));
}

TEST(Decompose, APythonNumberNeedsTheScalarKernel) {
  EXPECT_EQ(calls("%x = input f32[4]; %y = aten::mul.default(%x, 0.5) : f32[4]; return %y"),
            Names{"y mul.Scalar_out"});
}

TEST(Decompose, WorksInPlaceOnlyOnWhatNobodyElseSees) {
  const auto is_taken = [](const std::string& operand, const std::string& outputs) {
    const Result<Graph> graph = decomposed(
        "%x = input f32[4]; %a = aten::abs.out(%x) : f32[4]; %v = aten::view.default(%a, [4]) : f32[4];"
        "%y = aten::relu.in_place(" +
        operand + ") : f32[4]; return " + outputs);
    EXPECT_TRUE(graph || graph.error().code == ErrorCode::unsupported_model);
    return graph.has_value();
  };
  EXPECT_TRUE(is_taken("%v", "%y"));
  EXPECT_FALSE(is_taken("%v", "%y, %a"));
  EXPECT_FALSE(is_taken("%a", "%y, %v"));
  EXPECT_FALSE(is_taken("%x", "%y"));
}

TEST(Decompose, NamesTheNodeThatItLacks) {
  const Error error =
      decomposed("%x = input f32[4]; %y = aten::mish.default(%x) : f32[4]; return %y").error();
  EXPECT_EQ(error.code, ErrorCode::unsupported_model);
  EXPECT_EQ(error.node, "y");
  EXPECT_FALSE(
      decomposed("%x = input f32[4]; %y = aten::dropout.default(%x, 0.5, true) : f32[4]; return %y"));
}

}  // namespace
}  // namespace neutrond::aten
