#pragma once

#include "cli/catalogue.hpp"

namespace kiln::cli {

/// Calls `work(kind)` with the model's kind as a compile-time constant.
template <std::size_t Row = 0>
auto with_kind(const ModelSpec& model, const auto& work) {
  constexpr ModelFacts facts = catalogue[Row];
  if constexpr (Row + 1 < catalogue.size()) {
    if (model.kind != facts.kind) return with_kind<Row + 1>(model, work);
  }
  detail::require(facts.has_config || model.file != nullptr ||
                      (model.sample.rank() == facts.spatial_axes + 1 && model.sample.numel() > 0),
                  "{} takes samples {}, not {}", model.kind, facts.spatial_axes == 3 ? "[C, D, H, W]" : "[C, H, W]",
                  model.sample);
  return work(std::integral_constant<ModelKind, facts.kind>{});
}

}  // namespace kiln::cli
