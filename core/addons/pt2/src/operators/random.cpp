// Random draws. They come from Kiln's generator, which `kiln::seed` sets.

#include "kiln/tensor/sampling.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

Array drawn(Distribution distribution, Scalar a, Scalar b, const Shape& shape, DType dtype) {
  return run(op::Random{distribution, a, b, next_generator().state(), shape, dtype});
}

Array uniform_draws(const Call& call, const Shape& shape) {
  return drawn(Distribution::uniform, 0, 1, shape, call.dtype());
}
Array normal_draws(const Call& call, const Shape& shape) {
  return drawn(Distribution::normal, 0, 1, shape, call.dtype());
}

Array coin_flips(const Shape& shape, const Array& p) {
  return drawn(Distribution::uniform, 0, 1, shape, DType::f32) < p.cast(DType::f32);
}

Array dropout_mask(const Array& x, double p, bool by_channel) {
  return run(op::DropoutMask{p, by_channel, next_generator().state()}, x);
}

}  // namespace

Array dropped_out(const Array& x, double p) { return p == 0 ? x : x * dropout_mask(x, p, false); }

void add_random(OperatorTable& table) {
  table.add("rand(size)", [](const Call& call, Dims size) { return uniform_draws(call, size); });
  table.add("rand_like(self)", [](const Call& call, Array x) { return uniform_draws(call, x.shape()); });
  table.add("randn(size)", [](const Call& call, Dims size) { return normal_draws(call, size); });
  table.add("randn_like(self)", [](const Call& call, Array x) { return normal_draws(call, x.shape()); });
  table.add("uniform(self, from=0, to=1)", [](Array x, double from, double to) {
    return drawn(Distribution::uniform, from, to, x.shape(), x.dtype());
  });
  table.add("normal|normal_functional(self, mean=0, std=1)", [](Array x, double mean, double deviation) {
    return drawn(Distribution::normal, mean, deviation, x.shape(), x.dtype());
  });
  table.add("normal(mean, std=1, size=[])", [](const Call& call, Promoted mean, Promoted deviation, Dims size) {
    const Shape shape = broadcast_shapes(size, broadcast_shapes(mean.shape(), deviation.shape()));
    return (mean + deviation * normal_draws(call, shape)).detach();
  });
  table.add("randint(low=0, high, size)", [](std::int64_t low, std::int64_t high, Dims size) {
    return drawn(Distribution::integers, low, high, size, DType::i64);
  });
  table.add("randperm(n)", [](SymInt n) { return drawn(Distribution::uniform, 0, 1, {n}, DType::f64).sort(0)[1]; });
  table.add("bernoulli(self, p)",
            [](Array x, Argument p) { return coin_flips(x.shape(), as_tensor(p, ScalarType::of(DType::f32))); });
  table.add("exponential(self, lambd=1)", [](Array x, double rate) {
    return -log1p(-drawn(Distribution::uniform, 0, 1, x.shape(), DType::f64)) / rate;
  });
  table.add("multinomial(self, num_samples, replacement=False)", [](Array weights, std::int64_t count, bool replaces) {
    return Array::from(draw_categories(Interpreted::read(weights), count, replaces), {});
  });
  table.add("bernoulli(self)", [](Array p) { return coin_flips(p.shape(), p); });

  table.add("dropout(input, p, train)",
            [](const Call& call, Array x, double p, bool train) { return call.trains(train) ? dropped_out(x, p) : x; });
  table.add("feature_dropout(input, p, train)", [](const Call& call, Array x, double p, bool train) {
    return call.trains(train) && p != 0 ? x * dropout_mask(x, p, true) : x;
  });
  table.add("native_dropout(input, p, train=True)", [](const Call& call, Array x, double p, bool train) {
    if (!call.trains(train) || p == 0) return Arrays{x, number(true, DType::boolean).expand(x.shape())};
    const Array mask = dropout_mask(x, p, false);
    return Arrays{x * mask, mask != 0};
  });
  table.add("kiln.dropout_mask(self, p)", [](const Call& call, Array x, double kept) {
    return call.switches.training ? dropout_mask(x, 1 - kept, false).expand(x.shape()) : x.scalar(1).expand(x.shape());
  });
  // Only training draws.
  table.add("alpha_dropout|feature_alpha_dropout(input, p, train:False)", [](Array x, double) { return x; });
}

}  // namespace kiln::detail::pt2
