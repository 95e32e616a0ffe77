#pragma once

#include <Eigen/Core>

#include "kiln/base/tensor_data.hpp"

namespace kiln::detail {

using RowMajorMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The matrices in the last two axes of an array, in f64, for Eigen.
class Matrices {
 public:
  explicit Matrices(const TensorData& data) : data_(data.cast(DType::f64)), values_(data_.mutable_values<double>()) {}
  explicit Matrices(const Shape& shape) : Matrices(TensorData::full(shape, 0, DType::f64)) {}

  /// 0 if they are empty.
  std::int64_t count() const { return values_.empty() ? 0 : std::ssize(values_) / (rows() * columns()); }
  Eigen::Map<RowMajorMatrix> operator[](std::int64_t i) const {
    return {values_.data() + i * rows() * columns(), rows(), columns()};
  }
  TensorData as(DType dtype) const { return data_.cast(dtype); }

 private:
  std::int64_t rows() const { return data_.shape().size(-2); }
  std::int64_t columns() const { return data_.shape().size(-1); }

  TensorData data_;
  std::span<double> values_;
};

}  // namespace kiln::detail
