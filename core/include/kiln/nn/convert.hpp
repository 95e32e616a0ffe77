#pragma once

#include "kiln/nn/module.hpp"
#include "kiln/tensor/creation.hpp"

/// Converting a model to another backend, device or dtype.
namespace kiln {

namespace detail {

template <class T>
struct BackendSearch {
  using Type = void;
};

template <class... T>
struct FirstBackend {
  using Type = void;
};

template <class T, class... Rest>
struct FirstBackend<T, Rest...> {
  using Own = typename BackendSearch<T>::Type;
  using Type = std::conditional_t<std::is_void_v<Own>, typename FirstBackend<Rest...>::Type, Own>;
};

template <Backend B, class... Rest>
struct FirstBackend<B, Rest...> {
  using Type = B;
};

template <template <class...> class Model, class... Argument>
struct BackendSearch<Model<Argument...>> : FirstBackend<Argument...> {};

template <template <class, auto, auto...> class Model, class Argument, auto First, auto... Rest>
struct BackendSearch<Model<Argument, First, Rest...>> : FirstBackend<Argument> {};

template <class T, class To, bool = Backend<T>>
struct Rebinding {
  using Type = std::conditional_t<Backend<T>, To, T>;
};

/// `T` with `To` in the place of each backend among its template arguments.
template <class T, class To>
using Rebound = typename Rebinding<T, To>::Type;

template <template <class...> class Model, class... Argument, class To>
struct Rebinding<Model<Argument...>, To, false> {
  using Type = Model<Rebound<Argument, To>...>;
};

template <template <class, auto, auto...> class Model, class Argument, auto First, auto... Rest, class To>
struct Rebinding<Model<Argument, First, Rest...>, To, false> {
  using Type = Model<Rebound<Argument, To>, First, Rest...>;
};

template <class B, std::size_t Rank, class Kind, class To>
struct Rebinding<nn::Buffer<B, Rank, Kind>, To, false> {
  using Type = nn::Buffer<To, Rank, Kind>;
};

/// `field.set(value)`, but a buffer that `outer` made stops being its original's.
template <nn::Stored Field>
void replace_value(Field& field, const auto& value) {
  if constexpr (nn::AnyBuffer<Field>) field.end_alias();
  field.set(value);
}

/// Builds a `Target` field by field from `source`, with `carry(tensor)` for each of its tensors.
template <class Target, class Source, class Carry>
Target convert(const Source& source, const Carry& carry);

/// A class with a `visit` member is not an aggregate, so it is default-constructed and then assigned field by field.
template <class Target, class Source, class Carry>
Target convert_by_visit(const Source& source, const Carry& carry) {
  static_assert(std::is_default_constructible_v<Target>,
                "a class with a visit member needs a default constructor to change backend");
  const LocalSeed preserve_random_state(0);
  Target target;
  const_cast<Source&>(source).visit([&]<class From>(std::string_view name, const From& from) {
    bool is_assigned = false;
    target.visit([&]<class To>(std::string_view own_name, To& to) {
      if constexpr (std::same_as<std::conditional_t<Carry::is_clone, From, Rebound<From, typename Carry::Destination>>,
                                 To>) {
        if (own_name != name) return;
        to = convert<To>(from, carry);
        is_assigned = true;
      }
    });
    require(is_assigned,
            "the model cannot change backend: a new one does not visit '{}'; visit a container whole, not item by item",
            name);
  });
  return target;
}

template <class Target, class Source, class Carry>
Target convert_fields(const Source& source, const Carry& carry) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return Target{
        convert<std::remove_cv_t<boost::pfr::tuple_element_t<I, Target>>>(boost::pfr::get<I>(source), carry)...};
  }(FieldIndices<Source>{});
}

template <class Target, class Source, class Carry>
Target convert(const Source& source, const Carry& carry) {
  if constexpr (Setting<Source>) {
    return source;
  } else if constexpr (nn::AnyMode<Source>) {
    return {carry.keeps_mode ? source.training : carry.trains};
  } else if constexpr (nn::AnyBuffer<Source> && Carry::keeps_history) {
    return source.outer_alias();
  } else if constexpr (nn::Stored<Source>) {
    Target field = [&] {
      if constexpr (nn::AnyParameter<Source>)
        return Target(carry(source.get()), source.usage());
      else
        return Target(carry(source.get()));
    }();
    field.set_frozen(source.is_frozen());
    if constexpr (Carry::keeps_history) field.primitive() = carry(source.get()).primitive();
    return field;
  } else if constexpr (requires { source.layers(); }) {
    return std::make_from_tuple<Target>(
        convert<std::remove_cvref_t<decltype(std::declval<Target>().layers())>>(source.layers(), carry));
  } else if constexpr (is_a<Source, Constructed>) {
    return {std::in_place, convert_fields<typename Target::Aggregate>(fields_of(source), carry)};
  } else if constexpr (HasVisit<Source> && !requires { requires Source::visit_only_names; }) {
    if constexpr (Carry::is_clone && std::is_copy_constructible_v<Source>) {
      Target copy = source;  // keeps the fields that it does not visit
      nn::walk(copy, [](const std::string&, nn::Stored auto& field) { replace_value(field, field.get()); });
      return copy;
    } else {
      return convert_by_visit<Target>(source, carry);
    }
  } else if constexpr (is_a<Source, std::optional>) {
    return source ? Target(convert<typename Target::value_type>(*source, carry)) : Target();
  } else if constexpr (is_a<Source, std::unique_ptr>) {
    using Held = typename Target::element_type;
    return source ? std::make_unique<Held>(convert<Held>(*source, carry)) : Target();
  } else if constexpr (is_a<Source, std::vector>) {
    Target items;
    items.reserve(source.size());
    for (const auto& item : source) items.push_back(convert<typename Target::value_type>(item, carry));
    return items;
  } else if constexpr (is_a<Source, std::map>) {
    Target items;
    for (const auto& [key, item] : source) items.emplace(key, convert<typename Target::mapped_type>(item, carry));
    return items;
  } else if constexpr (TupleLike<Source>) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return Target{convert<std::tuple_element_t<I, Target>>(std::get<I>(source), carry)...};
    }(std::make_index_sequence<std::tuple_size_v<Source>>{});
  } else if constexpr (std::is_aggregate_v<Source>) {
    return convert_fields<Target>(source, carry);
  } else {
    refuse_field<Source>();
  }
}

enum class Carrying : std::uint8_t { copy, inward, outward, clone };

template <class To, Carrying How>
struct Carrier {
  using Destination = To;

  bool keeps_mode = false;
  bool trains = false;
  Device device = {};

  static constexpr bool keeps_history = How == Carrying::outward;
  static constexpr bool is_clone = How == Carrying::clone;

  template <class B, std::size_t Rank, class Kind>
  auto operator()(const Tensor<B, Rank, Kind>& x) const {
    if constexpr (How == Carrying::clone)
      return x;
    else if constexpr (How == Carrying::inward)
      return x.inner();
    else if constexpr (How == Carrying::outward)
      return Tensor<To, Rank, Kind>::from_inner(x);
    else
      return to_backend<To>(x, device);
  }
};

}  // namespace detail

namespace nn {

/// The backend among a model's template arguments.
template <class Model>
using BackendOf = typename detail::FirstBackend<std::remove_cvref_t<Model>>::Type;

/// The model's type on backend `To`: `Net<To>` for a `Net<From>`.
template <class Model, class To>
using OnBackend = detail::Rebound<Model, To>;

/// Any type but a tensor that has a backend among its template arguments.
template <class T>
concept Model = !AnyTensor<T> && !std::is_void_v<BackendOf<T>>;

/// `copy.deepcopy`: an independent model with the same values. A plain copy shares its autodiff leaves with the
/// original until one of them takes a step, so a loss that uses both would add their gradients together.
template <class M>
[[nodiscard]] M clone(const M& model) {
  return detail::convert<M>(model, detail::Carrier<void, detail::Carrying::clone>{.keeps_mode = true});
}

}  // namespace nn

/// The model on the backend that `Autodiff` wraps, in evaluation mode and sharing storage. It takes the place of
/// PyTorch's `no_grad`, and does not see later optimizer steps.
template <nn::Model M>
  requires AutodiffBackend<nn::BackendOf<M>>
auto inner(const M& model) {
  using Inner = typename nn::BackendOf<M>::Inner;
  return detail::convert<nn::OnBackend<M, Inner>>(model, detail::Carrier<Inner, detail::Carrying::inward>{});
}

/// The model under one more `Autodiff`, for second derivatives. Its parameters are constants to the new `Autodiff`, and
/// still the leaves of `model` to the inner one. Its buffers are those of `model`, so batch norm updates them.
template <nn::Model M>
auto outer(const M& model) {
  using Outer = Autodiff<nn::BackendOf<M>>;
  return detail::convert<nn::OnBackend<M, Outer>>(
      model, detail::Carrier<Outer, detail::Carrying::outward>{.keeps_mode = true});
}

/// Copies the model to another backend. It keeps its training mode, unless it gains `Autodiff` and so trains, or loses
/// it and so evaluates.
template <Backend To, nn::Model M>
nn::OnBackend<M, To> to_backend(const M& model, Device device = default_device()) {
  const bool keeps_mode = AutodiffBackend<To> == AutodiffBackend<nn::BackendOf<M>>;
  return detail::convert<nn::OnBackend<M, To>>(
      model, detail::Carrier<To, detail::Carrying::copy>{keeps_mode, AutodiffBackend<To>, device});
}

/// `Module.to(device)`: returns the model with its parameters and buffers on `device`.
template <class M>
  requires(!AnyTensor<M>)
[[nodiscard]] M to(M model, Device device) {
  nn::walk(model,
           [&](const std::string&, nn::Stored auto& field) { detail::replace_value(field, field.get().to(device)); });
  return model;
}

/// `Module.to(dtype)`: returns the model with its float parameters and buffers converted to `dtype`.
template <class M>
  requires(!AnyTensor<M>)
[[nodiscard]] M to(M model, DType dtype) {
  nn::walk(model, [&](const std::string&, nn::Stored auto& field) {
    if (is_float(field.get().dtype())) detail::replace_value(field, field.get().to(dtype));
  });
  return model;
}

}  // namespace kiln
