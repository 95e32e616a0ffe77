#pragma once

#include <functional>
#include <tuple>

#include "kiln/base/random.hpp"
#include "kiln/base/tensor_data.hpp"

namespace kiln::data {

/// Any type with `size()` and `get(i)`. A loader calls `get` from several threads at once. For randomness, `get`
/// uses `next_generator()`, which a loader seeds for each sample.
template <class D>
concept Dataset = std::move_constructible<D> && requires(const D& dataset, std::int64_t index) {
  { dataset.size() } -> std::convertible_to<std::int64_t>;
  dataset.get(index);
};

/// What a data set's `get` returns.
template <Dataset D>
using SampleOf = std::remove_cvref_t<decltype(std::declval<const D&>().get(0))>;

/// An input with its target; also a batch of them.
struct Example {
  /// What the model gets.
  TensorData input;
  /// What it should give.
  TensorData target;
};

/// The rows of two arrays.
class ArrayDataset {
 public:
  /// Both must have as many rows.
  ArrayDataset(TensorData inputs, TensorData targets);

  /// The number of samples.
  std::int64_t size() const { return inputs_.shape()[0]; }
  /// One row of each.
  Example get(std::int64_t index) const { return {inputs_.row(index), targets_.row(index)}; }

 private:
  TensorData inputs_;
  TensorData targets_;
};

/// What `map` returns.
template <Dataset D, class Function>
struct Mapped {
  /// The data set beneath.
  D source;
  /// What is applied to its samples.
  Function function;

  /// The number of samples.
  std::int64_t size() const { return static_cast<std::int64_t>(source.size()); }
  /// One sample.
  auto get(std::int64_t index) const { return function(source.get(index)); }
};

/// Applies `function` to each sample when it is asked for.
template <Dataset D, class Function>
Mapped<D, Function> map(D dataset, Function function) {
  return {std::move(dataset), std::move(function)};
}

/// Some samples of a shared data set.
template <Dataset D>
class Subset {
 public:
  /// Those of `source` with these indices, in this order.
  Subset(std::shared_ptr<const D> source, std::vector<std::int64_t> indices)
      : source_(std::move(source)), indices_(std::move(indices)) {}

  /// The number of samples.
  std::int64_t size() const { return std::ssize(indices_); }
  /// One sample.
  auto get(std::int64_t index) const {
    detail::require(index >= 0 && index < size(), "the subset has {} samples, and none with index {}", size(), index);
    return source_->get(indices_[static_cast<std::size_t>(index)]);
  }

 private:
  std::shared_ptr<const D> source_;
  std::vector<std::int64_t> indices_;
};

/// The indices 0 to `count - 1` in two random parts, each in rising order. The second has `share` of them, and
/// neither is empty.
std::pair<std::vector<std::int64_t>, std::vector<std::int64_t>> split_indices(std::int64_t count, double share,
                                                                              std::uint64_t seed);

/// Holds `share` of the samples out: `auto [train, validation] = split(dataset, 0.1)`.
template <Dataset D>
std::pair<Subset<D>, Subset<D>> split(D dataset, double share, std::uint64_t seed = 0) {
  auto [kept, held_out] = split_indices(static_cast<std::int64_t>(dataset.size()), share, seed);
  const auto shared = std::make_shared<const D>(std::move(dataset));
  return {{shared, std::move(kept)}, {shared, std::move(held_out)}};
}

/// The default collation. Arrays and numbers gain a first axis; examples, pairs and tuples are stacked field by field,
/// so a sample with several inputs is a tuple.
struct Stack {
  /// Arrays of one shape.
  TensorData operator()(const std::vector<TensorData>& samples) const { return TensorData::stack(samples); }

  /// Numbers, as [N].
  template <Element T>
  TensorData operator()(const std::vector<T>& samples) const {
    return TensorData::from(samples, {std::ssize(samples)});
  }

  /// Vectors of one length, as [N, length].
  template <Element T>
  TensorData operator()(const std::vector<std::vector<T>>& samples) const {
    std::vector<TensorData> rows;
    rows.reserve(samples.size());
    for (const std::vector<T>& sample : samples) rows.push_back((*this)(sample));
    return TensorData::stack(rows);
  }

  /// An example of the stacked inputs and targets.
  Example operator()(const std::vector<Example>& samples) const {
    return {of_field(samples, &Example::input), of_field(samples, &Example::target)};
  }

  /// A pair of the stacked fields.
  template <class First, class Second>
  auto operator()(const std::vector<std::pair<First, Second>>& samples) const {
    using Pair = std::pair<First, Second>;
    return std::pair(of_field(samples, &Pair::first), of_field(samples, &Pair::second));
  }

  /// A tuple of the stacked fields.
  template <class... Field>
  auto operator()(const std::vector<std::tuple<Field...>>& samples) const {
    const auto column = [&]<std::size_t I>(std::integral_constant<std::size_t, I>) {
      std::vector<std::tuple_element_t<I, std::tuple<Field...>>> items;
      items.reserve(samples.size());
      for (const auto& sample : samples) items.push_back(std::get<I>(sample));
      return (*this)(items);
    };
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::make_tuple(column(std::integral_constant<std::size_t, I>{})...);
    }(std::index_sequence_for<Field...>{});
  }

 private:
  template <class Sample, class Field>
  TensorData of_field(const std::vector<Sample>& samples, Field Sample::* field) const {
    std::vector<Field> column;
    column.reserve(samples.size());
    for (const Sample& sample : samples) column.push_back(sample.*field);
    return (*this)(column);
  }
};

}  // namespace kiln::data
