#include "kiln/nn/module.hpp"

#include <fnmatch.h>

namespace kiln {

bool nn::name_matches(std::string_view pattern, std::string_view name) {
  const std::string glob(pattern);
  const std::string text(name);
  return fnmatch(glob.c_str(), text.c_str(), 0) == 0 || fnmatch((glob + ".*").c_str(), text.c_str(), 0) == 0;
}

void detail::check_state(const std::map<std::string, TensorMeta>& wanted, const StateDict& state,
                         const nn::LoadOptions& options) {
  for (const auto& [name, meta] : wanted) {
    if (options.skips(name)) continue;
    const auto found = state.find(name);
    if (found == state.end()) {
      require(!options.strict, "the tensor '{}' is missing; the model needs {}", name, meta);
      continue;
    }
    const TensorData& given = found->second;
    require(given.shape() == meta.shape && is_float(given.dtype()) == is_float(meta.dtype),
            "the tensor '{}' is {}, but the model needs {}", name, given.meta(), meta);
  }
  for (const auto& [name, given] : state) {
    require(!options.strict || wanted.contains(name) || options.skips(name),
            "the tensor '{:.200}' has no place in the model", name);
  }
}

}  // namespace kiln
