#include "gpu_attention.hpp"

#include <ATen/SDPBackend.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include "attached.hpp"
#include "seeded.hpp"
#include "tape.hpp"

namespace kiln::detail::libtorch::gpu_attention {
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

/// Which keys a query sees, in the form that the kernels take: they are causal from the first key, or add a bias.
struct Visibility {
  bool is_causal = false;
  /// [N or 1, H or 1, L or 1, S].
  std::optional<at::Tensor> bias = {};
  /// Beside `bias`: the queries that see no key. The kernels differ on those, so the bias shows them all keys.
  at::Tensor is_blind = {};
};

Visibility visibility_of(const AttentionOptions& options, const at::Tensor& query, std::int64_t keys,
                         const std::optional<at::Tensor>& mask) {
  const std::int64_t queries = query.size(2);
  const std::int64_t shift = options.from_end ? keys - queries : 0;
  const bool hides_later_keys = options.is_causal && shift + 1 < keys;
  if (!mask && (!hides_later_keys || shift == 0)) return {.is_causal = hides_later_keys};

  at::Tensor bias = query.new_zeros({1, 1, 1, keys});
  if (mask) bias = mask->scalar_type() == at::kBool ? bias.where(*mask, hidden) : bias + *mask;
  if (hides_later_keys) bias = bias + query.new_full({queries, keys}, hidden).triu_(shift + 1);
  // A softmax ignores a constant, but the backward kernels would lose a row's sum beside one like -1e9.
  const at::Tensor greatest = bias.amax(-1, true);
  const at::Tensor is_blind = greatest == hidden;
  return {.bias = bias.sub_(greatest).masked_fill_(is_blind, 0).contiguous(), .is_blind = is_blind};
}

/// The kernels read a head's entries side by side.
at::Tensor with_dense_heads(const at::Tensor& x) {
  return x.stride(3) == 1 ? x : x.clone(at::MemoryFormat::Contiguous);
}

at::Tensor attend(const op::Attention& op, const at::Tensor& query, at::Tensor key, at::Tensor value,
                  const Visibility& seen) {
  const double dropout = op.options.dropout_p;
  const double scale = op.scale_for(query.size(3));
  bool is_grouped = key.size(1) != query.size(1);
  // Not every fused kernel takes grouped heads, and repeating them costs less than going without one.
  if (is_grouped && at::_fused_sdp_choice(query, key, value, seen.bias, dropout, seen.is_causal, scale, true) ==
                        static_cast<std::int64_t>(at::SDPBackend::math)) {
    const std::int64_t group = query.size(1) / key.size(1);
    key = key.repeat_interleave(group, 1);
    value = value.repeat_interleave(group, 1);
    is_grouped = false;
  }
  std::optional<SeededDraws> draws;
  if (dropout > 0) draws.emplace(query.device(), op.seed);
  const at::Tensor output =
      at::scaled_dot_product_attention(query, key, value, seen.bias, dropout, seen.is_causal, scale, is_grouped);
  return seen.bias ? output.masked_fill(seen.is_blind, 0) : output;
}

Tape record(const op::Attention& op, const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
            const std::optional<at::Tensor>& mask) {
  return Tape({query, key, value}, [&](const Tape::Tensors& in) {
    return attend(op, with_dense_heads(in[0]), with_dense_heads(in[1]), with_dense_heads(in[2]),
                  visibility_of(op.options, query, key.size(2), mask));
  });
}

}  // namespace

bool takes(const op::Attention& op, const Handle& query) {
  const TensorMeta given = LibTorch::meta(query);
  // No fused kernel has f64, and without one ATen would hold all the scores at once.
  if (given.device.type != DeviceType::cuda || given.dtype == DType::f64 || given.shape.numel() == 0) return false;
  const double dropout = op.options.dropout_p;
  return op.scale_for(given.shape[3]) > 0 && (dropout == 0 || (op.allows_own_dropout && dropout < 1));
}

Pair forward(const op::Attention& op, Handle query, Handle key, Handle value, std::optional<Handle> mask) {
  return kernel(
      op.name,
      [&](const at::Tensor& q, const at::Tensor& k, const at::Tensor& v, const std::optional<at::Tensor>& m) {
        const Tape tape = record(op, q, k, v, m);
        const at::Tensor saved = q.new_zeros({}, at::kFloat).expand(q.sizes().slice(0, 3));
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
        const Tape::Tensors all = (kept != nullptr ? *kept : record(op, q, k, v, m)).gradients(with_dense_heads(dy));
        return std::tuple(all[0], all[1], all[2]);
      },
      query, key, value, mask, saved, grad);
}

}  // namespace kiln::detail::libtorch::gpu_attention
