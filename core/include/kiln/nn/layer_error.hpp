#pragma once

#include "kiln/base/describe.hpp"
#include "kiln/ops/watch.hpp"

namespace kiln::detail {

/// An error that already names its layer.
class PlacedError : public Error {
 public:
  using Error::Error;
};

/// The layer and its options as text: "Conv2d(in_channels=3, ...)".
template <class L>
std::string layer_text(const L& layer) {
  std::string name(L::layer_name);
  if constexpr (requires { L::axes; }) name += text("{}d", L::axes);
  if constexpr (requires { to_json(layer.options); })
    return call_text(name, to_json(layer.options));
  else
    return name;
}

/// Runs a layer's `work`, and adds the layer and its options to the message of any `Error`.
template <class L, class Work>
auto in_layer(const L& layer, const Work& work) {
  std::optional<WatchedLayer> watched;
  if (Watcher::active() != nullptr) watched.emplace(&layer, L::layer_name, layer_text(layer));
  try {
    return work();
  } catch (const Error& error) {
    if (dynamic_cast<const PlacedError*>(&error) != nullptr) throw;
    fail("{}\nin the layer {}", error.what(), layer_text(layer));
  }
}

}  // namespace kiln::detail
