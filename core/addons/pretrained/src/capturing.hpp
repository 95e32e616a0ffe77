#pragma once

#include "kiln/graph/plans.hpp"
#include "kiln/pretrained/module.hpp"

/// For tracing a model of the registry, within a `BackendScope` of `Capture`.
namespace kiln::detail {

inline Primitive<Dynamic> as_dynamic(const graph::Capture::Primitive& x) {
  return Dynamic::from_inner(AnyBackend::wrap<graph::Capture>(x));
}
inline graph::Capture::Primitive as_captured(const Primitive<Dynamic>& x) {
  return AnyBackend::unwrap<graph::Capture>(Dynamic::inner(x));
}

/// Gives each parameter and buffer the tensor that `change` makes of its name and its present one.
inline void replace_tensors(const FieldPointers& fields,
                            const std::function<AnyHandle(const std::string&, const AnyHandle&)>& change) {
  for (const auto& [name, pointer] : fields) {
    const auto replace = [&]<class Field>(Field* field) {
      if constexpr (nn::Stored<Field>) {
        using Held = std::remove_cvref_t<decltype(field->get())>;
        field->set(Held(Dynamic::from_inner(change(name, Dynamic::inner(field->get().primitive())))));
      }
    };
    std::visit(replace, pointer);
  }
}

/// Makes the parameters and buffers of `twin` weights of `call`.
inline void capture_weights(Module& twin, CapturedCall& call) {
  replace_tensors(twin.fields(), [&](const std::string&, const AnyHandle& weight) {
    return AnyBackend::wrap<graph::Capture>(call.weight(weight));
  });
}

}  // namespace kiln::detail
