#pragma once

#include "kiln/base/json.hpp"
#include "kiln/io/bytes.hpp"

namespace kiln::detail::pt2 {

/// One of PyTorch's dtypes that Kiln has or can hold.
struct ScalarType {
  /// Its number in the file's schema.
  std::int64_t number;
  std::string_view name;
  /// For a complex type, that of each part.
  StoredType stored;
  bool is_complex = false;

  /// Throws if Kiln cannot hold it.
  static const ScalarType& numbered(std::int64_t number);
  static const ScalarType& of(DType dtype);

  DType held_in() const { return stored.dtype(); }
  /// Whether it is int8 or int16, which are held in i32.
  bool is_narrow() const { return stored.size < size_of(held_in()); }
};

}  // namespace kiln::detail::pt2
