#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/attention.hpp"
#include "kiln/ops/fused.hpp"

namespace kiln {

template <class B>
Recorded<B, 2> rule(op::Attention op, Needs needs, const Value<B>& query, const Value<B>& key, const Value<B>& value,
                    const std::optional<Primitive<B>>& mask) {
  op.is_differentiated = true;
  // The mask's gradient and a second derivative come from the decomposition, which must drop the same weights.
  if constexpr (detail::HasFusedKernels<B>)
    op.allows_own_dropout = op.allows_own_dropout && !needs[3] && detail::takes_fused_kernels<B>(query);
  else
    op.allows_own_dropout = false;
  const auto results = apply<B>(op, query, key, value, mask);
  return {results, [op, query, key, value, mask, results](const Value<B>& grad, Sink<B> sink) {
            auto gradients = apply<B>(op::AttentionBackward{op}, query, key, value, results[0], results[1], grad, mask);
            for (std::size_t i = 0; i < gradients.size(); ++i) sink.give(i, std::move(gradients[i]));
            if (!sink.wants(3)) return;
            // A learnt bias is rare, so the kernels leave its gradient out.
            std::vector<Primitive<B>> blocks;
            detail::AttentionBlock<B>::for_each(op, query, key, mask, [&](const detail::AttentionBlock<B>& block) {
              blocks.push_back(block.score_gradient(value, grad));
            });
            sink.give(3, detail::join_blocks<B>(std::move(blocks)).sum_to(B::meta(*mask).shape).cast(grad.dtype()));
          }};
}

}  // namespace kiln
