#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kResizeFactor{.id = "resize.factor",
                             .demand =
                                 "Height and width must each grow by exactly 1, 2, 4 or 8; with "
                                 "`align_corners`, the gaps between pixels must.",
                             .remedy = "Resize by a power of two, in several stages if need be."};

/// Returns whether the node changes the size at all.
bool check_factors(Site& site, bool align_corners) {
  const Shape& input = site.shape_of(site.argument(0));
  const auto* given = std::get_if<DoubleList>(&site.node.arguments.back());
  const int64_t corners = align_corners ? 1 : 0;
  for (const size_t axis : {2, 3}) {
    const int64_t from = input[axis] - corners;
    const int64_t to = site.shape[axis] - corners;
    const int64_t factor = from > 0 && to % from == 0 ? to / from : 0;
    if (factor != 1 && factor != 2 && factor != 4 && factor != 8) {
      site.refuse(kResizeFactor, fmt::format("{} to {}", input[axis], site.shape[axis]),
                  "1, 2, 4 or 8 times");
    } else if (given && !align_corners &&
               (given->size() != 2 || (*given)[axis - 2] != static_cast<double>(factor))) {
      // PyTorch samples by the factor that it was given, not by the one that the sizes show.
      site.refuse(kResizeFactor, "a fractional scale factor", "1, 2, 4 or 8 times");
    }
  }
  return input != site.shape;
}

bool has_image_shapes(const Site& site) {
  const Shape& input = site.shape_of(site.argument(0));
  return input.size() == 4 && site.shape.size() == 4 && input[0] == site.shape[0] &&
         input[1] == site.shape[1];
}

TensorId lower_nearest(Site& site) {
  if (!has_image_shapes(site)) return site.malformed("a tensor that is not [N,C,H,W]");
  const bool grows = check_factors(site, false);
  const TensorId x = site.like_result(site.argument(0));
  return grows ? site.add(litert::Resize{Code::resize_nearest_neighbor}, {x}, site.shape, site.out) : x;
}

TensorId lower_bilinear(Site& site) {
  if (!has_image_shapes(site)) return site.malformed("a tensor that is not [N,C,H,W]");
  const bool align_corners = flag_at(site.node, 2);
  if (!check_factors(site, align_corners)) return site.like_result(site.argument(0));
  const TensorId x = site.exact(site.argument(0));
  const Quantization in = site.parameters_of(x);
  return finish(site, site.add(litert::Resize{Code::resize_bilinear, align_corners}, {x}, site.shape, in),
                in.scale / 2);
}

}  // namespace

Family resize_family() {
  return {"Resizing",
          {{"aten::upsample_nearest2d", "TJ_", lower_nearest, "RESIZE_NEAREST_NEIGHBOR", true},
           {"aten::upsample_bilinear2d", "TJb_", lower_bilinear, "RESIZE_BILINEAR"}},
          {&kResizeFactor}};
}

}  // namespace neutrond::ops
