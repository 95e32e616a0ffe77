#include "gpu_attention.hpp"

#include <ATen/SDPBackend.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <algorithm>

#include "attached.hpp"
#include "seeded.hpp"
#include "tape.hpp"

namespace kiln::detail::libtorch::gpu_attention {
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

/// How the kernels learn which keys a query sees: they are causal from the first key, or they add a bias.
struct Masking {
  Masking(const AttentionOptions& options, std::int64_t queries, std::int64_t keys, bool has_mask)
      : shift(options.from_end ? keys - queries : 0),
        hides_later_keys(options.is_causal && shift + 1 < keys),
        needs_bias(has_mask || (hides_later_keys && shift != 0)),
        is_causal(hides_later_keys && !needs_bias) {}

  std::int64_t shift;
  bool hides_later_keys;
  bool needs_bias;
  bool is_causal;
};

/// The bias [N or 1, H or 1, L or 1, S], and the queries that see no key. The kernels differ on those, so the bias
/// shows them all keys.
std::pair<at::Tensor, at::Tensor> bias_for(const Masking& masking, const at::Tensor& query, std::int64_t keys,
                                           const std::optional<at::Tensor>& mask) {
  at::Tensor bias = query.new_zeros({1, 1, 1, keys});
  if (mask) bias = mask->scalar_type() == at::kBool ? bias.where(*mask, hidden) : bias + *mask;
  if (masking.hides_later_keys) bias = bias + query.new_full({query.size(2), keys}, hidden).triu_(masking.shift + 1);
  // A softmax ignores a constant, but the backward kernels would lose a row's sum beside one like -1e9.
  const at::Tensor greatest = bias.amax(-1, true);
  const at::Tensor is_blind = greatest == hidden;
  return {bias.sub_(greatest).masked_fill_(is_blind, 0).contiguous(), is_blind};
}

/// The kernels read 16 bytes at once from the start of each head. They check the strides of axes of size 1 too.
at::Tensor aligned(const at::Tensor& x) {
  const auto is_whole = [&](std::int64_t elements) { return elements * x.element_size() % 16 == 0; };
  const bool fits = x.stride(3) == 1 && std::ranges::all_of(x.strides().slice(0, 3), is_whole) &&
                    reinterpret_cast<std::uintptr_t>(x.const_data_ptr()) % 16 == 0;
  return fits ? x : x.clone(at::MemoryFormat::Contiguous);
}

bool has_fused_kernel(const op::Attention& op, const Tape::Tensors& qkv, const std::optional<at::Tensor>& bias,
                      bool is_causal) {
  const bool is_grouped = qkv[1].size(1) != qkv[0].size(1);
  return at::_fused_sdp_choice(qkv[0], qkv[1], qkv[2], bias, op.options.dropout_p, is_causal,
                               op.scale_for(qkv[0].size(3)),
                               is_grouped) != static_cast<std::int64_t>(at::SDPBackend::math);
}

at::Tensor attend(const op::Attention& op, const Tape::Tensors& given, const std::optional<at::Tensor>& mask) {
  const at::Tensor query = aligned(given[0]);
  at::Tensor key = aligned(given[1]);
  at::Tensor value = aligned(given[2]);
  const Masking masking(op.options, query.size(2), key.size(2), mask.has_value());
  std::optional<at::Tensor> bias;
  at::Tensor is_blind;
  if (masking.needs_bias) std::tie(bias, is_blind) = bias_for(masking, query, key.size(2), mask);

  // Not every fused kernel takes grouped heads, and repeating them costs less than going without one.
  const std::int64_t group = query.size(1) / key.size(1);
  if (group > 1 && !has_fused_kernel(op, {query, key, value}, bias, masking.is_causal)) {
    key = aligned(key.repeat_interleave(group, 1));
    value = aligned(value.repeat_interleave(group, 1));
  }
  std::optional<SeededDraws> draws;
  if (op.options.dropout_p > 0) draws.emplace(query.device(), op.seed);
  const at::Tensor output =
      at::scaled_dot_product_attention(query, key, value, bias, op.options.dropout_p, masking.is_causal,
                                       op.scale_for(query.size(3)), key.size(1) != query.size(1));
  return bias ? output.masked_fill(is_blind, 0) : output;
}

Tape record(const op::Attention& op, const Tape::Tensors& qkv, const std::optional<at::Tensor>& mask) {
  return {qkv, [op, mask](const Tape::Tensors& tracked) { return attend(op, tracked, mask); }};
}

}  // namespace

bool takes(const op::Attention& op, const Handle& query, const Handle& value, bool has_mask) {
  const TensorMeta given = LibTorch::meta(query);
  if (given.device.type != DeviceType::cuda || given.shape.numel() == 0 || op.scale_for(given.shape[3]) <= 0)
    return false;
  if (op.options.dropout_p == 1 || (op.options.dropout_p > 0 && !op.allows_own_dropout)) return false;
  // ATen looks only at the sizes, at the last stride, and at whether a gradient is needed.
  const auto stand_in = [&](const Shape& shape) {
    return at::empty({shape[3]}, options_of(given)).expand(sizes_of(shape));
  };
  const Shape values = LibTorch::meta(value).shape.with(1, given.shape[1]);
  const Masking masking(op.options, given.shape[2], values[2], has_mask);
  std::optional<at::Tensor> bias;
  if (masking.needs_bias) bias = stand_in({1, 1, 1, values[2]});
  return has_fused_kernel(op,
                          {stand_in(given.shape).requires_grad_(op.is_differentiated),
                           stand_in(values.with(3, given.shape[3])), stand_in(values)},
                          bias, masking.is_causal);
}

Pair forward(const op::Attention& op, Handle query, Handle key, Handle value, std::optional<Handle> mask) {
  return kernel(
      op.name,
      [&](const at::Tensor& q, const at::Tensor& k, const at::Tensor& v, const std::optional<at::Tensor>& m) {
        const at::Tensor saved = q.new_zeros({}, at::kFloat).expand(q.sizes().slice(0, 3));
        if (!op.is_differentiated) return std::tuple(attend(op, {q, k, v}, m), saved);
        const Tape tape = record(op, {q, k, v}, m);
        attach(saved, tape);
        return std::tuple(tape.output(), saved);
      },
      query, key, value, mask);
}

Triple backward(const op::Attention& op, Handle query, Handle key, Handle value, std::optional<Handle> mask,
                Handle saved, Handle grad) {
  return kernel(
      op::AttentionBackward::name,
      [&](const at::Tensor& q, const at::Tensor& k, const at::Tensor& v, const std::optional<at::Tensor>& m,
          const at::Tensor& with_tape, const at::Tensor& dy) {
        // A graph may have copied that result, which leaves the tape behind.
        const Tape* kept = attached<Tape>(with_tape);
        const Tape::Tensors all = (kept != nullptr ? *kept : record(op, {q, k, v}, m)).gradients(aligned(dy));
        return std::tuple(all[0], all[1], all[2]);
      },
      query, key, value, mask, saved, grad);
}

}  // namespace kiln::detail::libtorch::gpu_attention
