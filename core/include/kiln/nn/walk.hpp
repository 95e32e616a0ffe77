#pragma once

#include <map>

#include "kiln/nn/parameter.hpp"

namespace kiln::nn {

/// A type with a `layer_name`, which `summary` shows as one row.
template <class T>
concept Layer = requires { T::layer_name; };

}  // namespace kiln::nn

namespace kiln::detail {

struct AnyFieldVisitor {
  void operator()(std::string_view, auto&) const {}
};

template <class T>
concept HasVisit = requires(T& module, AnyFieldVisitor field) { module.visit(field); };

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

/// Whether `T` contains a parameter, a buffer or a mode. `Outer` are the enclosing types, to stop at recursive ones.
template <class T, class... Outer>
constexpr bool holds_state() {
  if constexpr (nn::Stored<T> || nn::AnyMode<T> || is_a<T, Constructed> || HasVisit<T>) {
    return true;
  } else if constexpr ((std::same_as<T, Outer> || ...) || is_a<T, nn::Ignore>) {  // NOLINT(bugprone-branch-clone)
    return false;
  } else if constexpr (is_a<T, std::optional> || is_a<T, std::vector>) {
    return holds_state<typename T::value_type, Outer...>();
  } else if constexpr (is_a<T, std::map>) {
    return holds_state<typename T::mapped_type, Outer...>();
  } else if constexpr (is_a<T, std::unique_ptr>) {
    return holds_state<typename T::element_type, Outer...>();
  } else if constexpr (TupleLike<T>) {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      return (holds_state<std::remove_cv_t<std::tuple_element_t<I, T>>, Outer...>() || ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>{});
  } else if constexpr (std::is_aggregate_v<T> && !std::is_array_v<T>) {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      return (holds_state<std::remove_cv_t<boost::pfr::tuple_element_t<I, T>>, T, Outer...>() || ...);
    }(FieldIndices<T>{});
  } else {
    return false;
  }
}

/// A field that `walk` skips. Having a `type_name` is not enough, since a block of layers may have one too.
template <class T>
concept Setting = std::is_arithmetic_v<T> || std::is_enum_v<T> || is_a<T, nn::Ignore> ||
                  ((Described<T> || std::is_convertible_v<T, std::string_view>) && !holds_state<T>());

template <class T>
auto& fields_of(T& module) {
  if constexpr (!is_a<std::remove_const_t<T>, Constructed>)
    return module;
  else if constexpr (std::is_const_v<T>)
    return static_cast<const typename T::Aggregate&>(module);
  else
    return static_cast<typename T::Aggregate&>(module);
}

/// All that walks or converts a model ends here for a type that it cannot enter, so the compiler says this once.
template <class T>
[[noreturn]] void refuse_field() {
  if constexpr (AnyTensor<T>) {
    static_assert(never<T>, "a model has a plain Tensor as a field; make it an nn::Parameter or an nn::Buffer");
  } else {
    static_assert(never<T>,
                  "a model or a block is a plain struct with no constructor: make the arguments its first fields, as "
                  "in struct Block { int width; nn::Linear<B> fc{{width, width}}; }. Wrap a field that holds no "
                  "weights in nn::Ignore, and keep layers in a std::vector or a std::map");
  }
  std::terminate();
}

template <class Key>
std::string name_of_key(const Key& key) {
  if constexpr (std::is_enum_v<Key>)
    return std::to_string(static_cast<std::int64_t>(key));
  else
    return text("{}", key);
}

/// The dotted name of the field being visited, such as "layer1.0.weight".
class FieldPath {
 public:
  const std::string& text() const { return text_; }

  /// Appends a part, and returns the previous length for `leave`.
  std::size_t enter(std::string_view part);
  std::size_t enter(std::size_t index);
  void leave(std::size_t length) { text_.resize(length); }

 private:
  std::string text_;
};

template <class Visitor>
class Walker {
 public:
  explicit Walker(Visitor& visitor) : visitor_(visitor) {}

  template <class Field>
  void walk(Field& field) {
    using T = std::remove_cv_t<Field>;
    if constexpr (nn::Stored<T> || nn::AnyMode<T> || nn::Layer<T>) {
      if constexpr (std::is_invocable_v<Visitor&, const std::string&, Field&>) visitor_(path_.text(), field);
    }
    if constexpr (nn::Stored<T> || nn::AnyMode<T> || Setting<T>) {
      return;
    } else if constexpr (HasVisit<T>) {
      if constexpr (requires { visitor_.enter_module(path_.text(), field); })
        visitor_.enter_module(path_.text(), field);
      // `visit` need not have a const overload, so constness is cast away here and restored on each child.
      const_cast<T&>(field).visit([this]<class Child>(auto name, Child& child) {
        this->enter(name, static_cast<std::conditional_t<std::is_const_v<Field>, const Child&, Child&>>(child));
      });
    } else if constexpr (is_a<T, std::optional> || is_a<T, std::unique_ptr>) {
      if (field) walk(*field);
    } else if constexpr (is_a<T, std::vector>) {
      if constexpr (!Setting<typename T::value_type>) {
        for (std::size_t i = 0; i < field.size(); ++i) enter(i, field[i]);
      }
    } else if constexpr (is_a<T, std::map>) {
      if constexpr (!Setting<typename T::mapped_type>) {
        for (auto& [key, item] : field) enter(name_of_key(key), item);
      }
    } else if constexpr (TupleLike<T>) {
      std::size_t i = 0;
      std::apply([&](auto&... item) { (enter(i++, item), ...); }, field);
    } else if constexpr (std::is_aggregate_v<T> || is_a<T, Constructed>) {
      for_each_field(fields_of(field), [this](std::string_view name, auto& child) { this->enter(name, child); });
    } else {
      refuse_field<T>();
    }
  }

 private:
  template <class Field>
  void enter(auto part, Field& child) {
    const std::size_t length = path_.enter(part);
    walk(child);
    path_.leave(length);
  }

  Visitor& visitor_;
  FieldPath path_;
};

template <class Function>
struct ModuleVisitor {
  template <class Module>
    requires std::invocable<const Function&, std::string, const Module&>
  void enter_module(const std::string& path, const Module& module) const {
    function(path.empty() ? path : path + ".", module);
  }

  const Function& function;
};

/// Calls `function(prefix, module)` for each module in `model` that it takes and that has a `visit` member, `model`
/// itself included. The prefix is empty or ends in a dot.
template <class Model, class Function>
void for_each_module(const Model& model, const Function& function) {
  ModuleVisitor<Function> visitor{function};
  Walker(visitor).walk(model);
}

}  // namespace kiln::detail

namespace kiln::nn {

/// Calls `visitor(name, field)` on each `Parameter`, `Buffer`, `Mode` and `Layer` that it can be called with, in
/// declaration order. To get `named_parameters()`, constrain it: `[](const std::string& name, nn::AnyParameter auto&
/// parameter) {...}`.
template <class Model, class Visitor>
void walk(Model& model, Visitor visitor) {
  detail::Walker<Visitor>(visitor).walk(model);
}

}  // namespace kiln::nn
