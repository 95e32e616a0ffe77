// Norms.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

Arrays batch_normalized(Call& node) {
  const DType dtype = node[0].dtype();
  const double eps = node.real("epsilon");
  const auto input = [&](std::size_t i) { return node[i].cast(dtype); };
  require(node.integer("spatial", 1) == 1, "Kiln does not implement spatial=0");
  if (node[0].rank() == 1)
    return {run(op::BatchNormInference{eps}, node[0].unsqueeze(1), input(1), input(2), input(3), input(4)).flatten(0)};
  if (node.integer("training_mode") == 0) {
    require(node.output_count() == 1, "Kiln implements its training mode only from opset 14 on");
    return {run(op::BatchNormInference{eps}, node.take(0), input(1), input(2), input(3), input(4))};
  }
  const Dims others = Dims{0} + Dims::range(2, node[0].rank());
  const Array x = node[0].widened().detach();
  const double momentum = node.real("momentum");
  const auto updated = [&](std::size_t i, const Array& fresh) {
    return node[i].cast(x.dtype()) * momentum + fresh * (1 - momentum);
  };
  return {run(op::Norm{NormKind::batch_norm, eps}, node[0], input(1), input(2)), updated(3, x.mean(others)),
          updated(4, run(op::Variance{others, false, 0}, x))};
}

/// Whether Kiln's op fits: the scale and bias have the shape of the normalised axes, and only the output is wanted.
bool has_plain_scale(const Call& node) {
  const Shape normalized = node[0].shape().from(node[0].shape().axis(node.integer("axis")));
  const auto fits = [&](std::size_t i) { return !node.has(i) || node[i].meta() == node[0].meta().with(normalized); };
  return node.output_count() == 1 && fits(1) && fits(2);
}

/// `x` less its mean, that mean, and its variance. The standard's functions take the mean of the squares less the
/// square of the mean, which loses all precision far from 0.
std::array<Array, 3> moments(const Array& given, const Dims& dims) {
  const Array x = given.widened();
  const Array mean = x.mean(dims, true);
  const Array deviation = x - mean;
  return {deviation, mean, (deviation * deviation).mean(dims, true)};
}

Arrays layer_normalized(Call& node) {
  if (!has_plain_scale(node)) {
    const auto [deviation, mean, variance] =
        moments(node[0], Dims::range(node[0].shape().axis(node.integer("axis")), node[0].rank()));
    const Array inverse = rsqrt(variance + node.real("epsilon"));
    const Array y = deviation * inverse * node[1].widened();
    const DType stash = ElementType::numbered(node.integer("stash_type")).held_in;
    return {node.has(2) ? y + node[2].widened() : y, mean.cast(stash), inverse.cast(stash)};
  }
  return {run(op::Norm{NormKind::layer_norm, node.real("epsilon")}, node.take(0), node[1],
              node.has(2) ? node[2] : zeros(node[1].shape(), node[1].dtype()))};
}

Array group_normalized(const Call& node, std::int64_t groups) {
  const std::int64_t channels = node[0].size(1);
  // Opset 18 has a scale and a bias for each group.
  const auto per_channel = [&](const Array& x) {
    return groups > 0 && x.shape() == Shape{groups} ? x.unsqueeze(1).expand({groups, channels / groups}).flatten(0) : x;
  };
  return run(op::Norm{NormKind::group_norm, node.real("epsilon"), groups}, node[0], per_channel(node[1]),
             per_channel(node[2]));
}

Array unit_vectors(Call& node) {
  const Array x = node[0].widened();
  const std::int64_t p = node.integer("p");
  require(p == 1 || p == 2, "p is {}, but must be 1 or 2", p);
  const Array sum = (p == 1 ? abs(x) : x * x).sum({node.integer("axis")}, true);
  const Array safe = where(sum == 0, 1, sum);
  return x / (p == 1 ? safe : sqrt(safe));
}

Array response_normalized(Call& node) {
  const Array x = node[0].widened();
  const std::int64_t size = node.integer("size");
  require(size > 0 && size <= 1 << 12, "its size is {}", size);
  const Array squares = padded(x * x, x.shape().axis(1), (size - 1) / 2, size / 2, x.scalar(0));
  Array sum = x.scalar(0);
  for (std::int64_t i = 0; i < size; ++i) sum = sum + squares.slice(1, i, i + x.size(1));
  return x /
         pow(sum * (node.real("alpha") / static_cast<double>(size)) + node.real("bias"), x.scalar(node.real("beta")));
}

}  // namespace

void add_norms(KernelTable& table) {
  table["BatchNormalization"] = batch_normalized;
  table["LayerNormalization"] = layer_normalized;
  table["RMSNormalization"] = [](Call& node) {
    return has_plain_scale(node) ? Arrays{run(op::RmsNorm{node.real("epsilon")}, node[0], node[1])}
                                 : node.run_as_function();
  };
  table["InstanceNormalization"] = one([](Call& node) { return group_normalized(node, node[0].size(1)); });
  table["GroupNormalization"] = one([](Call& node) { return group_normalized(node, node.integer("num_groups")); });
  table["MeanVarianceNormalization"] = one([](Call& node) {
    const auto [deviation, mean, variance] = moments(node[0], Dims(node.integers("axes")));
    return deviation / (sqrt(variance) + 1e-9);
  });
  table["LpNormalization"] = one(unit_vectors);
  table["LRN"] = one(response_normalized);
}

}  // namespace kiln::detail::onnx
