#pragma once

#include <optional>
#include <string_view>

#include "common/base/version.h"

// Which CPU kernels each ExecuTorch release gives a firmware: the portable and the quantized ones.
namespace neutrond {

/// The oldest ExecuTorch that a program must suit when nobody says which the firmware has.
inline constexpr Version kOldestUsualExecuTorch{1, 4, 0};

/// What profiling needs. ExecuTorch's Neutron runtime logs the events only from 1.4, and from 1.6 it calls
/// `neutronGetSdkVersion`, which an older SDK's driver lacks.
inline constexpr Version kFirstProfilingExecuTorch{1, 4, 0};
inline constexpr Version kFirstProfilingSdk{3, 2, 1};

/// The newest release whose kernels we know.
Version newest_executorch();

/// Whether the kernel's namespace is ExecuTorch's to fill. Any other holds a firmware's custom operators.
bool is_executorchs_kernel(std::string_view kernel);

/// Whether the runtime registers the kernel itself, whatever a firmware selects.
bool is_in_executorchs_core(std::string_view kernel);

/// `kernel` is a name such as "aten::add.out". Nothing, if no release has it. One that is in the
/// core, or that is as old as our lists, counts as being in every release.
std::optional<Version> first_executorch_with(std::string_view kernel);

}  // namespace neutrond
