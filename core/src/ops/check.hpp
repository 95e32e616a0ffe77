#pragma once

#include <string_view>

#include "kiln/base/meta.hpp"

namespace kiln::detail {

/// The checks that shape rules share. Each error starts with the op's name.
///
/// A graph runs the rules again for the sizes that it is fed. So a check looks at the `example` of an open size, and
/// only the result's shape needs its formula. A rule that reads it as a plain number is still right, but fixes it.
class Check {
 public:
  /// With `axes`, "conv" reads "conv2d" and "conv_backward_input" reads "conv2d_backward_input".
  explicit Check(std::string_view op, std::size_t axes = 0) : op_(op), axes_(axes) {}

  template <class... Argument>
  void operator()(bool holds, Pattern<Argument...> pattern, const Argument&... arguments) const {
    if (!holds) [[unlikely]]
      refuse(text(pattern, arguments...));
  }

  [[noreturn]] void refuse(std::string_view reason) const;

  void is_float(std::string_view role, const TensorMeta& x) const {
    (*this)(kiln::is_float(x.dtype), "the {} is {}, but must hold floats", role, x);
  }
  void is_numeric(std::string_view role, const TensorMeta& x) const {
    (*this)(x.dtype != DType::boolean, "the {} is {}, but must hold numbers", role, x);
  }
  void has_rank(std::string_view role, const TensorMeta& x, std::size_t rank) const {
    (*this)(x.shape.rank() == rank, "the {} {} has {} axes, but must have {}", role, x.shape, x.shape.rank(), rank);
  }

  /// Checks that `other` has `dtype` and is on the device of `input`.
  void goes_with(const TensorMeta& input, std::string_view role, const TensorMeta& other, DType dtype) const {
    (*this)(other.dtype == dtype || kiln::is_float(dtype) || dtype == input.dtype, "the {} is {}, but must be {}", role,
            other, dtype);
    (*this)(other.dtype == dtype, "the {} is {}, but with the input {} it must be {}; `to` converts either", role,
            other, input, dtype);
    (*this)(other.device == input.device, "the {} is on {}, but the input is on {}", role, other.device, input.device);
  }
  void goes_with(const TensorMeta& input, std::string_view role, const TensorMeta& other) const {
    goes_with(input, role, other, input.dtype);
  }

  /// Checks that `given` has the shape, dtype and device of `wanted`.
  void matches(std::string_view role, const TensorMeta& given, const TensorMeta& wanted) const {
    (*this)(given.example() == wanted.example(), "the {} is {}, but must be {}", role, given, wanted);
  }

  std::size_t axis(const Shape& shape, std::int64_t dim) const;
  /// `sizes` as a shape. A negative size or an overflow throws an error that names the op.
  Shape shape(const Dims& sizes) const;
  Shape broadcast(const Shape& a, const Shape& b) const;

 private:
  std::string_view op_;
  std::size_t axes_;
};

}  // namespace kiln::detail
