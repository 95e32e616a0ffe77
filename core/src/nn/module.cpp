#include "kiln/nn/module.hpp"

#include <algorithm>

namespace kiln {

detail::NamedMetas detail::metas_in(const StateDict& state) {
  NamedMetas metas;
  for (const auto& [name, data] : state) metas.emplace(name, data.meta());
  return metas;
}

void detail::add_stored_names(StoredNames& all, const std::string& prefix, const StoredNames& of_module) {
  for (const auto& [own, stored] : of_module)
    all[prefix + own] = map_operand([&](const std::string& name) { return prefix + name; }, stored);
}

bool detail::any_name_matches(std::string_view pattern, const std::string& name, const StoredNames& names) {
  const auto matches = [&](const std::string& each) { return nn::name_matches(pattern, each); };
  return matches(name) || (names.contains(name) && std::ranges::any_of(names.at(name), matches));
}

std::map<std::string, std::string> detail::match_state(NamedMetas wanted, const NamedMetas& given,
                                                       const nn::LoadOptions& options, const StoredNames& names) {
  std::map<std::string, std::string> state;
  for (const auto& [name, meta] : given) {
    const std::string own = options.rename ? options.rename(name) : name;
    if (own.empty() && options.rename) continue;
    const auto [place, is_new] = state.emplace(own, name);
    require(is_new, "both '{:.200}' and '{:.200}' are renamed to '{:.200}'", place->second, name, own);
  }
  for (const auto& [own, stored] : names) {
    if (stored.empty()) wanted.erase(own);
    // Any one name of tied weights will do, since safetensors' own writer keeps only one. As in PyTorch, a later one
    // wins.
    for (const std::string& name : stored) {
      if (name == own || !state.contains(name)) continue;
      state[own] = state.extract(name).mapped();
    }
  }
  std::map<std::string, std::string> sources;
  nn::LoadReport report;
  for (const auto& [name, meta] : wanted) {
    const auto found = state.find(name);
    if (options.skip && any_name_matches(*options.skip, name, names)) {
      report.skipped.push_back(name);
    } else if (found == state.end()) {
      require(!options.strict, "the tensor '{}' is missing; the model needs {}", name, meta);
      report.missing.push_back(name);
    } else {
      const TensorMeta& stored = given.at(found->second);
      require(stored.shape == meta.shape && is_float(stored.dtype) == is_float(meta.dtype),
              "the tensor '{}' is {}, but the model needs {}", name, stored, meta);
      sources.insert(*found);
    }
  }
  if (!report.missing.empty() && report.missing.size() + report.skipped.size() == wanted.size()) {
    fail("no name matches, so nothing would be loaded: the model has tensors such as '{}', but {}", report.missing[0],
         state.empty() ? "none are given" : text("those given are such as '{:.200}'", state.begin()->first));
  }
  for (const auto& [name, source] : state) {
    if (wanted.contains(name)) continue;
    require(!options.strict || options.skips(name), "the tensor '{:.200}' has no place in the model", name);
    (options.skips(name) ? report.skipped : report.unused).push_back(name);
  }
  std::ranges::sort(report.skipped);
  if (options.report != nullptr) *options.report = std::move(report);
  return sources;
}

}  // namespace kiln
