#include "kiln/nn/module.hpp"

#include <algorithm>

#include <fnmatch.h>

namespace kiln {

bool nn::name_matches(std::string_view pattern, std::string_view name) {
  const std::string glob(pattern);
  const std::string text(name);
  return fnmatch(glob.c_str(), text.c_str(), 0) == 0 || fnmatch((glob + ".*").c_str(), text.c_str(), 0) == 0;
}

void detail::check_state(const std::map<std::string, TensorMeta>& wanted, const StateDict& state,
                         const nn::LoadOptions& options) {
  nn::LoadReport report;
  for (const auto& [name, meta] : wanted) {
    const auto found = state.find(name);
    if (options.skips(name)) {
      report.skipped.push_back(name);
    } else if (found == state.end()) {
      require(!options.strict, "the tensor '{}' is missing; the model needs {}", name, meta);
      report.missing.push_back(name);
    } else {
      const TensorData& given = found->second;
      require(given.shape() == meta.shape && is_float(given.dtype()) == is_float(meta.dtype),
              "the tensor '{}' is {}, but the model needs {}", name, given.meta(), meta);
    }
  }
  if (!report.missing.empty() && report.missing.size() + report.skipped.size() == wanted.size()) {
    fail("no name matches, so nothing would be loaded: the model has tensors such as '{}', but {}", report.missing[0],
         state.empty() ? "none are given" : text("those given are such as '{:.200}'", state.begin()->first));
  }
  for (const auto& [name, given] : state) {
    if (wanted.contains(name)) continue;
    require(!options.strict || options.skips(name), "the tensor '{:.200}' has no place in the model", name);
    (options.skips(name) ? report.skipped : report.unused).push_back(name);
  }
  std::ranges::sort(report.skipped);
  if (options.report != nullptr) *options.report = std::move(report);
}

}  // namespace kiln
