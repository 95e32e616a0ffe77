// Sampling a picture at given places, and choosing among boxes.

#include "kiln/tensor/grid_sample.hpp"
#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

using Tap = detail::Tap<AnyBackend>;

Array grid_sampled(Call& node) {
  const Array x = as_floats(node[0]);
  const std::size_t mode = node.opset() < 20 ? choice(node, "mode", {"bilinear", "nearest", "bicubic"})
                                             : choice(node, "mode", {"linear", "nearest", "cubic"});
  constexpr std::array modes{InterpolateMode::linear, InterpolateMode::nearest, InterpolateMode::cubic};
  const auto padding = static_cast<GridPadding>(choice(node, "padding_mode", {"zeros", "border", "reflection"}));
  return grid_sample(x, node[1].cast(x.dtype()), {modes.at(mode), padding, node.integer("align_corners") != 0});
}

Array deformed_conv(Call& node) {
  const Array& x = node[0];
  const Shape weight = node[1].shape();
  require(x.rank() == 4 && weight.rank() == 4, "Kiln implements it for two spatial axes");
  const std::vector<WindowAxis> axes = Sliding(node, x.shape().from(2), {weight[2], weight[3]}).sized_axes();
  const std::int64_t groups = node.integer("group");
  const std::int64_t parts = node.integer("offset_group");
  require(groups > 0 && parts > 0 && parts <= x.size(1), "its group is {} and its offset_group {}", groups, parts);
  const Shape output{axes[0].output, axes[1].output};
  const Shape samples{x.size(0) * parts, 1, weight.from(2).numel() * output.numel()};
  const Array offsets = node[2].reshape(Shape{samples[0], weight[2], weight[3], 2} + output);
  std::vector<Tap> taps{{zeros({}, DType::i64), node.has(4) ? node[4].reshape(samples) : x.scalar(1)}};
  for (std::int64_t i = 0; const WindowAxis& axis : axes) {
    const Array cells = counting(axis.kernel).per_channel(5 - i) * axis.dilation +
                        counting(axis.output).per_channel(3 - i) * axis.stride - axis.before;
    std::vector<Tap> along =
        taps_around((select(offsets, 3, i++) + cells.cast(x.dtype())).reshape(samples), InterpolateMode::linear);
    for (Tap& tap : along) tap = tap.zero_outside(axis.input);
    taps = combined_taps(taps, along, axis.input);
  }
  const Array columns = sampled_at(x.reshape({samples[0], x.size(1) / parts, x.shape().from(2).numel()}), taps);
  const std::int64_t depth = weight.from(1).numel();
  const Array y = matmul(node[1].reshape({groups, weight[0] / groups, depth}),
                         columns.reshape({x.size(0), groups, depth, output.numel()}))
                      .reshape(Shape{x.size(0), weight[0]} + output);
  return node.has(3) ? y + node[3].per_channel(4) : y;
}

/// The taps along one axis of a region, [bins, samples in a bin].
std::vector<Tap> region_taps(const Call& node, double first, double last, std::int64_t bins, std::int64_t size) {
  const bool is_centred = node.has_attribute("coordinate_transformation_mode") &&
                          choice(node, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const double scale = node.real("spatial_scale");
  const double bin = std::max((last - first) * scale, is_centred ? 0.0 : 1.0) / static_cast<double>(bins);
  const std::int64_t given = node.integer("sampling_ratio");
  const double count = given > 0 ? static_cast<double>(given) : std::max(1.0, std::ceil(bin));
  std::vector<double> places(table_size(count * static_cast<double>(bins)));
  for (double sample = 0.5; double& place : places)
    place = first * scale - (is_centred ? 0.5 : 0) + bin * sample++ / count;
  const Array place = factors(places, node[0].scalar(0).widened()).reshape({bins, static_cast<std::int64_t>(count)});
  // Up to one cell outside, a sample takes the edge's value.
  std::vector<Tap> taps = taps_around(clamped(place, 0, size - 1), InterpolateMode::linear);
  for (Tap& tap : taps)
    tap = {clamped(tap.index, 0, size - 1), where(clamped(place, -1, size) == place, tap.weight, 0)};
  return taps;
}

/// The mean of a region's samples along one axis as a matrix [bins, cells], for the cells that they read.
struct BinWeights {
  explicit BinWeights(const std::vector<Tap>& taps)
      : first(ints_of(taps.front().index.min())[0]), stop(ints_of(taps.back().index.max())[0] + 1) {
    matrix = zeros({taps[0].index.size(0), stop - first}, taps[0].weight.dtype());
    for (const Tap& tap : taps)
      matrix = std::move(matrix).scatter_add(1, tap.index - first, tap.weight / tap.index.size(1));
  }

  std::int64_t first;
  std::int64_t stop;
  Array matrix;
};

/// `picture` is [1, C, H, W].
Array bin_means(const Array& picture, const BinWeights& rows, const BinWeights& columns) {
  const Array region = picture.slice(2, rows.first, rows.stop).slice(3, columns.first, columns.stop);
  const auto applied = [](const Array& x, const Array& matrix) {
    return run(op::Linear{}, x, matrix, std::nullopt).mT();
  };
  return applied(applied(region, columns.matrix), rows.matrix);
}

Array bin_maxima(const Array& picture, std::vector<Tap> rows, const std::vector<Tap>& columns) {
  for (Tap& tap : rows) tap = {tap.index.per_channel(4), tap.weight.per_channel(4)};
  std::vector<Tap> taps = combined_taps(rows, columns, picture.size(3));
  const Shape samples = Shape{1, picture.size(1)} + taps[0].index.shape();
  for (Tap& tap : taps) tap = {tap.index.flatten(0), tap.weight.flatten(0)};
  return sampled_at(picture.flatten(2), taps, BinaryKind::maximum).reshape(samples).max({3, 5});
}

Array regions_aligned(Call& node) {
  const Array x = node[0].widened();
  const std::vector<double> boxes = reals_of(node[1]);
  const Ints pictures = ints_of(node[2]);
  const Shape bins{node.integer("output_height"), node.integer("output_width")};
  require(x.rank() == 4 && boxes.size() == 4 * pictures.size() && bins.numel() > 0, "the regions {} do not fit {}",
          node[1].shape(), x.shape());
  const bool averages = choice(node, "mode", {"avg", "max"}) == 0;
  Arrays regions{zeros(Shape{0, x.size(1)} + bins, x.dtype())};
  for (std::size_t i = 0; i < pictures.size(); ++i) {
    const std::vector<Tap> rows = region_taps(node, boxes[4 * i + 1], boxes[4 * i + 3], bins[0], x.size(2));
    const std::vector<Tap> columns = region_taps(node, boxes[4 * i], boxes[4 * i + 2], bins[1], x.size(3));
    const Array picture = select(x, 0, pictures[i]).unsqueeze(0);
    regions.push_back(averages ? bin_means(picture, BinWeights(rows), BinWeights(columns))
                               : bin_maxima(picture, rows, columns));
  }
  return Array::concat(regions, 0);
}

/// The area that two boxes share, as a part of that which they cover.
double overlap(const double* a, const double* b, bool has_centres) {
  double shared = 1;
  std::array<double, 2> areas{1, 1};
  for (const int axis : {0, 1}) {
    const auto ends = [&](const double* box) -> std::pair<double, double> {
      if (has_centres) return {box[axis] - box[axis + 2] / 2, box[axis] + box[axis + 2] / 2};
      return std::minmax(box[axis], box[axis + 2]);
    };
    const auto [a_first, a_last] = ends(a);
    const auto [b_first, b_last] = ends(b);
    shared *= std::max(0.0, std::min(a_last, b_last) - std::max(a_first, b_first));
    areas = {areas[0] * (a_last - a_first), areas[1] * (b_last - b_first)};
  }
  return shared > 0 ? static_cast<float>(shared / (areas[0] + areas[1] - shared)) : 0;
}

Array surviving_boxes(Call& node) {
  const Shape shape = node[1].shape();
  require(shape.rank() == 3 && node[0].shape() == Shape{shape[0], shape[2], 4}, "the boxes {} do not fit the scores {}",
          node[0].shape(), shape);
  const std::vector<double> boxes = reals_of(node[0]);
  const std::vector<double> scores = reals_of(node[1]);
  const std::int64_t most = node.has(2) ? int_of(node[2]) : 0;
  const double most_overlap = node.has(3) ? real_of(node[3]) : 0;
  const double least_score = node.has(4) ? real_of(node[4]) : -infinity;
  const bool has_centres = node.integer("center_point_box") != 0;
  Ints chosen;
  for (std::int64_t list_number = 0; shape[2] > 0 && list_number < shape[0] * shape[1]; ++list_number) {
    const std::int64_t picture = list_number / shape[1];
    const auto box = [&](std::int64_t i) { return &boxes[4 * (picture * shape[2] + i)]; };
    const auto score = [&](std::int64_t i) { return scores[list_number * shape[2] + i]; };
    Ints candidates;
    for (std::int64_t i = 0; i < shape[2]; ++i) {
      if (score(i) > least_score) candidates.push_back(i);
    }
    std::ranges::stable_sort(candidates, std::greater(), score);
    Ints kept;
    for (const std::int64_t i : candidates) {
      if (std::ssize(kept) >= most) break;
      if (std::ranges::any_of(
              kept, [&](std::int64_t other) { return overlap(box(i), box(other), has_centres) > most_overlap; }))
        continue;
      kept.push_back(i);
      chosen.insert(chosen.end(), {picture, list_number % shape[1], i});
    }
  }
  return list(chosen).reshape({std::ssize(chosen) / 3, 3});
}

}  // namespace

void add_sampling(KernelTable& table) {
  table["GridSample"] = one(grid_sampled);
  table["DeformConv"] = one(deformed_conv);
  table["RoiAlign"] = one(regions_aligned);
  table["NonMaxSuppression"] = one(surviving_boxes);
}

}  // namespace kiln::detail::onnx
