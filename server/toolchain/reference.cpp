#include "server/toolchain/reference.h"

#include "common/formats/payload/facts.h"

namespace neutrond {
namespace {

class ReferenceToolchain final : public Toolchain {
 public:
  const ToolchainInfo& info() const override { return info_; }
  int parallelism() const override { return 1; }

  Result<Conversion> convert(const Bytes& litert_model, const std::string& /*target*/,
                             const ConverterOptions& /*options*/, const std::string& /*account*/,
                             std::stop_token /*stop*/) const override {
    return Conversion{.model = litert_model};
  }

  Result<std::string> merge_kernel_selections(std::span<const std::string> /*files*/,
                                              const std::string& /*account*/,
                                              std::stop_token /*stop*/) const override {
    return fail(ErrorCode::invalid_option, "the reference toolchain selects no kernels");
  }

 private:
  ToolchainInfo info_{.name = "reference",
                      .identity = "reference",
                      .backend = std::string(kReferenceBackend),
                      .targets = {Options().target}};
};

}  // namespace

std::unique_ptr<Toolchain> make_reference_toolchain() { return std::make_unique<ReferenceToolchain>(); }

}  // namespace neutrond
