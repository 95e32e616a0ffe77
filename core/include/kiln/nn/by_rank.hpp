#pragma once

#include "kiln/nn/parameter.hpp"

/// The fields of a model that comes from a file, whose names and ranks are known only at run time.
namespace kiln::detail {

inline constexpr std::size_t most_stored_axes = 6;

template <class B>
struct ParameterFamily {
  template <std::size_t Rank>
  using Field = nn::Parameter<B, Rank>;
  template <std::size_t Rank>
  using Held = Tensor<B, Rank>;
};

template <class B, class Kind>
struct BufferFamily {
  template <std::size_t Rank>
  using Field = nn::Buffer<B, Rank, Kind>;
  template <std::size_t Rank>
  using Held = Tensor<B, Rank, Kind>;
};

/// The fields of one family that have `Rank` or more axes, since a field's rank is a part of its type.
template <class Family, std::size_t Rank = 0>
struct ByRank {
  std::vector<std::string> names = {};
  std::vector<typename Family::template Field<Rank>> fields = {};
  std::conditional_t<(Rank < most_stored_axes), ByRank<Family, Rank + 1>, bool> higher = {};

  /// A parameter may be given its `nn::Usage`.
  void add(const std::string& name, const TensorData& data, bool is_frozen, const auto&... usage) {
    if constexpr (Rank < most_stored_axes) {
      if (data.shape().rank() > Rank) return higher.add(name, data, is_frozen, usage...);
    }
    names.push_back(name);
    fields.emplace_back(Family::template Held<Rank>::from(data), usage...).set_frozen(is_frozen);
  }

  static constexpr bool visit_only_names = true;
  void visit(const auto& field) {
    for (std::size_t i = 0; i < names.size(); ++i) field(std::string_view(names[i]), fields[i]);
    if constexpr (Rank < most_stored_axes) higher.visit(field);
  }
};

}  // namespace kiln::detail
