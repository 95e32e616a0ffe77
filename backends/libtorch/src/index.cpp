#include "aten.hpp"
#include "attached.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// With one entry along each axis that is only expanded.
at::Tensor without_repeats(at::Tensor x) {
  for (std::int64_t dim = 0; dim < x.dim(); ++dim) {
    if (x.stride(dim) == 0) x = x.narrow(dim, 0, 1);
  }
  return x;
}

}  // namespace

// On a GPU, a bad index would trip an assertion, after which the process can use that GPU no more.
Handle LibTorch::check_indices(const IndexRange& range, Primitive indices) {
  return kernel(
      range.op,
      [&](at::Tensor given) {
        if (given.is_meta() || given.numel() == 0) return given;
        const auto* copy = attached<HostCopy>(given);
        const at::Tensor on_host = without_repeats(copy != nullptr ? copy->values : given).cpu().contiguous();
        bool counts_from_end = false;
        for (const std::int64_t index : std::span(on_host.const_data_ptr<std::int64_t>(), on_host.numel())) {
          if (range.from_end && index < 0 && index >= -range.limit)
            counts_from_end = true;
          else
            range.check(index);
        }
        return counts_from_end ? given.add(given.lt(0), range.limit) : given;
      },
      indices);
}

Handle LibTorch::run(const op::Gather& op, Primitive x, Primitive indices) {
  return kernel(
      op.name, [&](const at::Tensor& in, const at::Tensor& index) { return in.gather(op.dim, index); }, x, indices);
}

Handle LibTorch::run(const op::ScatterAdd& op, Primitive x, Primitive indices, Primitive values) {
  if (has_16_bits(x)) return in_f32(op, x, indices, values);
  return kernel(
      op.name,
      [&](at::Tensor in, const at::Tensor& index, const at::Tensor& parts) -> at::Tensor {
        return writable(std::move(in)).scatter_add_(op.dim, index, parts);
      },
      x, indices, values);
}

Handle LibTorch::run(const op::IndexSelect& op, Primitive x, Primitive indices) {
  const Shape shape = op.infer(meta(x), meta(indices)).shape;
  return kernel(
      op.name,
      [&](const at::Tensor& in, const at::Tensor& index) {
        return shape.numel() == 0 ? in.new_empty(sizes_of(shape))
                                  : in.index_select(op.dim, index.flatten()).view(sizes_of(shape));
      },
      x, indices);
}

Handle LibTorch::run(const op::IndexAdd& op, Primitive x, Primitive indices, Primitive values) {
  if (has_16_bits(x)) return in_f32(op, x, indices, values);
  const Shape whole = meta(x).shape;
  return kernel(
      op.name,
      [&](at::Tensor in, const at::Tensor& index, const at::Tensor& parts) -> at::Tensor {
        const Shape flat = whole.with(whole.axis(op.dim), index.numel());
        return writable(std::move(in)).index_add_(op.dim, index.flatten(), parts.reshape(sizes_of(flat)));
      },
      x, indices, values);
}

}  // namespace kiln
