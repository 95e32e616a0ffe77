#pragma once

#include <map>

#include "sources.hpp"

namespace kiln::detail::vision {

/// The masks of one split. A cell's value is a number, or a colour, and its name is that of its class.
class Masks {
 public:
  /// Gives the i64 values of one mask. A negative one does not count.
  using Reader = std::function<TensorData(std::int64_t index)>;
  using Namer = std::function<std::string(std::int64_t index)>;

  /// The value of a cell of a colour picture. Grey is a plain number.
  static std::int64_t value_of_colour(std::int64_t red, std::int64_t green, std::int64_t blue);

  /// Reads each mask once, to find their values. Those give the fingerprint too, unless the reader resizes them.
  Masks(std::int64_t count, Reader read, Namer name, std::optional<std::uint64_t> fingerprint = {});

  /// Those of the values that occur, in their order.
  std::vector<std::string> class_names() const;
  /// The same masks with the numbers that `classes` gives. Throws if one has any other value.
  Masks numbered(const std::vector<std::string>& classes) const;
  std::uint64_t fingerprint() const { return fingerprint_; }

  /// The class of each cell, after the changes that `augment` makes with this generator.
  TensorData get(std::int64_t index, const data::Augmentation& augmentation, Generator generator) const;

 private:
  struct Occurrence {
    std::int64_t first_mask = 0;
    std::int64_t class_number = 0;
  };

  Reader read_;
  Namer name_;
  std::map<std::int64_t, Occurrence> values_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace kiln::detail::vision
