#pragma once

#include "step.hpp"

/// An operator is a function whose parameters' types say what it takes, under a signature that gives their names.
namespace kiln::detail::pt2 {

using Ints = std::vector<std::int64_t>;
using Sizes = std::vector<SymInt>;
using MaybeArray = std::optional<Array>;
using Subgraph = std::shared_ptr<const Block>;

/// A tensor or a number in the dtype of the operator's result.
struct Promoted : Array {};
/// The same in a dtype for arithmetic: f32 for 16-bit floats, and integers for bools.
struct Operand : Array {};

///@{
/// Throws if `given` is of another kind.
void convert(const Call& call, Argument given, Argument& into);
void convert(const Call& call, Argument given, Array& into);
void convert(const Call& call, Argument given, Promoted& into);
void convert(const Call& call, Argument given, Operand& into);
void convert(const Call& call, Argument given, Complex& into);
void convert(const Call& call, Argument given, Scalar& into);
void convert(const Call& call, Argument given, SymInt& into);
void convert(const Call& call, Argument given, std::int64_t& into);
void convert(const Call& call, Argument given, double& into);
void convert(const Call& call, Argument given, bool& into);
void convert(const Call& call, Argument given, Dims& into);
void convert(const Call& call, Argument given, std::string& into);
void convert(const Call& call, Argument given, Subgraph& into);
///@}

template <class T>
T take(const Call& call, Argument given) {
  T value{};
  if constexpr (is_a<T, std::optional>) {
    if (!given.is_none()) value = take<typename T::value_type>(call, std::move(given));
  } else if constexpr (is_a<T, std::vector>) {
    // As in ATen, one number stands for a list of one.
    auto* items = std::get_if<Arguments>(&given.value);
    if (items == nullptr) return {take<typename T::value_type>(call, std::move(given))};
    for (Argument& item : *items) value.push_back(take<typename T::value_type>(call, std::move(item)));
  } else {
    convert(call, std::move(given), value);
  }
  return value;
}

/// The kinds of argument that a parameter takes, as bits.
struct Accepted {
  enum Kind : std::uint8_t { none = 1, tensor = 2, complex = 4, number = 8, string = 16, graph = 32, other = 64 };

  unsigned alone = 0;
  unsigned in_a_list = 0;

  template <class T>
  static constexpr Accepted by() {
    if constexpr (is_a<T, std::optional>)
      return {by<typename T::value_type>().alone | none, by<typename T::value_type>().in_a_list};
    else if constexpr (is_a<T, std::vector>)
      return {by<typename T::value_type>().alone, by<typename T::value_type>().alone};
    else if constexpr (std::same_as<T, Dims>)
      return {number, number};
    else if constexpr (std::same_as<T, Array>)
      return {tensor};
    else if constexpr (is_one_of<T, Promoted, Operand>)
      return {tensor | number};
    else if constexpr (std::same_as<T, Complex>)
      return {tensor | number | complex};
    else if constexpr (std::same_as<T, Argument>)
      return {none | tensor | number, tensor | number};
    else if constexpr (std::same_as<T, std::string>)
      return {string};
    else
      return {std::same_as<T, Subgraph> ? graph : number};
  }
};

template <class T>
void add_results(T given, Arguments& all) {
  if constexpr (std::derived_from<T, Array>) {
    all.push_back({Array(std::move(given))});
  } else if constexpr (is_one_of<T, Complex, Scalar>) {
    all.push_back({std::move(given)});
  } else if constexpr (std::same_as<T, Argument>) {
    all.push_back(std::move(given));
  } else {
    for (auto& each : given) add_results(std::move(each), all);
  }
}

/// One function under one signature.
struct Overload {
  struct Parameter {
    std::string name;
    std::optional<Argument> fallback = {};
    /// Whether the function does not have it, and is right only for its default.
    bool is_fixed = false;
    Accepted accepted = {};
  };

  std::vector<Parameter> parameters = {};
  /// Whether it is run on the real and on the imaginary parts, if its result is complex.
  bool goes_by_parts = false;
  bool gives_complex = false;
  /// Whether it gives only the first of the results that ATen may have.
  bool gives_one = false;
  void (*function)() = nullptr;
  Arguments (*invoke)(void (*function)(), Call& call) = nullptr;
};

class OperatorTable {
 public:
  static const OperatorTable& instance();

  /// A signature is as in "div|divide(self, other, rounding_mode=None)", with ATen's names and defaults. A parameter
  /// such as "sorted:True" is not passed, and must have that value. One that the operator lacks keeps its default, so
  /// that operators can share a function. Any other argument of a node must be `None`. The function may take the `Call`
  /// first. A name with dots is whole, as in "aten.stft.center".
  template <class Function>
  void add(std::string_view signature, Function function) {
    add_function(signature, +function, false);
  }
  /// For an operator that is linear in its tensors and its `Promoted` numbers, and so serves complex ones too.
  template <class Function>
  void add_linear(std::string_view signature, Function function) {
    add_function(signature, +function, true);
  }

  /// The first overload that takes the node. `step` then has its arguments, in their order.
  std::optional<Kernel> bind(const Node& node, const Graph& graph, Step& step) const;
  std::vector<std::string> names() const;

 private:
  template <class Result, class... Parameter>
  void add_function(std::string_view signature, Result (*function)(Parameter...), bool goes_by_parts) {
    const auto invoke = [](void (*erased)(), Call& call) {
      return with_arguments<Parameter...>(reinterpret_cast<decltype(function)>(erased), call);
    };
    add_overload(signature, {Accepted::by<std::remove_cvref_t<Parameter>>()...},
                 described<Result>(reinterpret_cast<void (*)()>(function), invoke, goes_by_parts));
  }

  template <class Result, class... Parameter>
  void add_function(std::string_view signature, Result (*function)(const Call&, Parameter...), bool goes_by_parts) {
    const auto invoke = [](void (*erased)(), Call& call) {
      return with_arguments<Parameter...>(
          std::bind_front(reinterpret_cast<decltype(function)>(erased), std::cref(call)), call);
    };
    add_overload(signature, {Accepted::by<std::remove_cvref_t<Parameter>>()...},
                 described<Result>(reinterpret_cast<void (*)()>(function), invoke, goes_by_parts));
  }

  template <class Result>
  static Overload described(void (*function)(), decltype(Overload::invoke) invoke, bool goes_by_parts) {
    return {.goes_by_parts = goes_by_parts,
            .gives_complex = is_one_of<Result, Complex, Arguments>,
            .gives_one = std::same_as<Result, Array>,
            .function = function,
            .invoke = invoke};
  }

  template <class... Parameter, class Function>
  static Arguments with_arguments(const Function& function, Call& call) {
    const auto run = [&]<std::size_t... Place>(std::index_sequence<Place...>) {
      return function(take<std::remove_cvref_t<Parameter>>(call, std::move(call.arguments[Place]))...);
    };
    constexpr std::index_sequence_for<Parameter...> places;
    Arguments results;
    if constexpr (std::is_void_v<decltype(run(places))>)
      run(places);
    else
      add_results(run(places), results);
    return results;
  }

  void add_overload(std::string_view signature, const std::vector<Accepted>& accepted, Overload overload);

  std::multimap<std::string, Overload, std::less<>> overloads_;
};

}  // namespace kiln::detail::pt2
