// Recognises and evaluates functions of one tensor, however an edge program spells them.

#include "compiler/ops/curve.h"

#include <algorithm>
#include <map>
#include <numbers>

namespace neutrond::ops {
namespace {

/// `x` holds the node's arguments, with NaN for those that are no numbers.
using Formula = double (*)(const Call& call, const double* x);

struct Function {
  Schema schema;
  Formula formula;
  bool is_lacking = false;  // The NPU has no operator for it.
};

double logistic_curve(double x) { return 1 / (1 + std::exp(-x)); }

double gelu(const Call& call, const double* x) {
  const double v = x[0];
  if (call.text("approximate") != "tanh") return v * (1 + std::erf(v / std::numbers::sqrt2)) / 2;
  return v * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v))) / 2;
}

double between_bounds(const Call& /*call*/, const double* x) {
  return std::isnan(x[0]) ? x[0] : std::fmin(std::fmax(x[0], x[1]), x[2]);
}

#define FORMULA(expression) [](const Call&, const double* x) -> double { return expression; }
constexpr bool kLacking = true;
constexpr Function kFunctions[] = {
    {"add(Tensor self, Operand other, Scalar alpha)", FORMULA(x[0] + x[2] * x[1])},
    {"sub(Tensor self, Operand other, Scalar alpha)", FORMULA(x[0] - x[2] * x[1])},
    {"rsub(Tensor self, Operand other, Scalar alpha)", FORMULA(x[1] - x[2] * x[0])},
    {"mul(Tensor self, Operand other)", FORMULA(x[0] * x[1])},
    {"div(Tensor self, Operand other)", FORMULA(x[0] / x[1])},
    {"maximum(Tensor self, Tensor other)", FORMULA(std::max(x[0], x[1]))},
    {"minimum(Tensor self, Tensor other)", FORMULA(std::min(x[0], x[1]))},
    {"clamp|hardtanh(Tensor self, Scalar? min, Scalar? max)", between_bounds},
    {"relu(Tensor self)", FORMULA(std::max(x[0], 0.0))},
    {"neg(Tensor self)", FORMULA(-x[0])},
    {"abs(Tensor self)", FORMULA(std::abs(x[0]))},
    {"exp(Tensor self)", FORMULA(std::exp(x[0]))},
    {"log(Tensor self)", FORMULA(std::log(x[0]))},
    {"rsqrt(Tensor self)", FORMULA(1 / std::sqrt(x[0]))},
    {"tanh(Tensor self)", FORMULA(std::tanh(x[0]))},
    {"sigmoid(Tensor self)", FORMULA(logistic_curve(x[0]))},
    {"gt(Tensor self, Operand other)", FORMULA(x[0] > x[1])},
    {"lt(Tensor self, Operand other)", FORMULA(x[0] < x[1])},
    {"where(Tensor condition, Tensor self, Tensor other)", FORMULA(x[0] != 0 ? x[1] : x[2])},
    {"gelu(Tensor self, str approximate)", gelu, kLacking},
    {"elu(Tensor self, Scalar alpha, Scalar scale, Scalar input_scale)",
     FORMULA(x[2] * (x[0] > 0 ? x[0] : x[1] * std::expm1(x[0] * x[3]))), kLacking},
    {"erf(Tensor self)", FORMULA(std::erf(x[0])), kLacking},
    {"expm1(Tensor self)", FORMULA(std::expm1(x[0])), kLacking},
    {"log1p(Tensor self)", FORMULA(std::log1p(x[0])), kLacking},
    {"sqrt(Tensor self)", FORMULA(std::sqrt(x[0])), kLacking},
    {"reciprocal(Tensor self)", FORMULA(1 / x[0]), kLacking},
    {"pow(Tensor self, Scalar exponent)", FORMULA(std::pow(x[0], x[1])), kLacking},
};
#undef FORMULA

const Function* function_of(const Node& node) {
  const Function* found = std::ranges::find_if(
      kFunctions, [&](const Function& f) { return f.schema.lists(node.op) && f.schema.fits(node); });
  return found == std::end(kFunctions) ? nullptr : found;
}

std::optional<double> scalar_of(const Context& ctx, ValueId id) {
  const auto numbers = ctx.graph.type(id).elements() == 1 ? ctx.constant_numbers(id) : std::nullopt;
  return numbers ? std::optional(numbers->front()) : std::nullopt;
}

class CurveFinder {
 public:
  CurveFinder(const Context& ctx, ValueId result) : ctx_(ctx), shape_(ctx.shape_of(result)) {}

  std::optional<Curve> run(ValueId result) && {
    if (!visit(result) || !source_ || !is_lacking_ || !ctx_.is_exact(*source_)) return std::nullopt;
    return Curve{*source_, std::move(nodes_)};
  }

 private:
  bool visit(ValueId id) {
    constexpr int kMostNodes = 20;
    if (scalar_of(ctx_, id)) return true;
    const DType dtype = ctx_.graph.type(id).dtype;
    if (ctx_.shape_of(id) != shape_) return false;
    const Node* node = ctx_.producer(id);
    const Function* function = node && !is_dequantize(*node) ? function_of(*node) : nullptr;
    if (!function) return source_.value_or(id) == id && (source_ = id);
    if (std::ranges::count(nodes_, node) > 0) return true;
    const bool is_test = node->op == "aten::gt" || node->op == "aten::lt";
    if (dtype != (is_test ? DType::boolean : DType::f32) || node->outputs.size() != 1 ||
        ++visited_ > kMostNodes)
      return false;
    const TensorList operands = tensors_in(node->arguments);
    is_lacking_ |= function->is_lacking ||
                   (node->op == "aten::div" && operands.size() == 2 && !scalar_of(ctx_, operands[1]));
    if (!std::ranges::all_of(operands, [&](ValueId operand) { return visit(operand); })) return false;
    nodes_.push_back(node);
    return true;
  }

  const Context& ctx_;
  const Shape& shape_;
  std::optional<ValueId> source_;
  std::vector<const Node*> nodes_;
  int visited_ = 0;
  bool is_lacking_ = false;
};

}  // namespace

std::optional<Curve> curve_to(const Context& ctx, ValueId result) {
  return CurveFinder(ctx, result).run(result);
}

std::array<float, 256> tabulate(const Context& ctx, const Curve& curve, Quantization source) {
  using Table = std::array<float, 256>;
  std::map<ValueId, Table> tables;
  for (int i = 0; i < 256; ++i) tables[curve.source][i] = static_cast<float>(source.real(i - 128));
  for (const Node* node : curve.nodes) {
    std::vector<Table> operands(node->arguments.size());
    for (size_t k = 0; k < operands.size(); ++k) {
      const auto* id = std::get_if<ValueId>(&node->arguments[k]);
      if (id && tables.contains(*id)) {
        operands[k] = tables[*id];
      } else {
        operands[k].fill(
            static_cast<float>((id ? scalar_of(ctx, *id) : number_in(node->arguments[k])).value_or(NAN)));
      }
    }
    const Function& function = *function_of(*node);
    const Call call(*node, function.schema);
    std::array<double, 4> x{};
    for (int i = 0; i < 256; ++i) {
      for (size_t k = 0; k < operands.size(); ++k) x.at(k) = operands[k][i];
      tables[node->outputs[0]][i] = static_cast<float>(function.formula(call, x.data()));
    }
  }
  return tables[curve.nodes.back()->outputs[0]];
}

}  // namespace neutrond::ops
