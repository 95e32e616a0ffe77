#pragma once

#include "cli/catalogue.hpp"
#include "kiln/pretrained/config.hpp"

namespace kiln::cli {

template <ModelKind Kind, class Model>
Model new_model(const ModelSpec& spec) {
  if constexpr (facts_of(Kind).has_config)
    return pretrained::make<Model>(spec.config);
  else
    return Model::make({spec.sample, spec.outputs});
}

}  // namespace kiln::cli
