#include "scalar_type.hpp"

namespace kiln::detail::pt2 {
namespace {

/// Kiln's own dtypes come first.
constexpr auto scalar_types = std::to_array<ScalarType>({
    {7, "float32", {'f', 4}},
    {8, "float64", {'f', 8}},
    {6, "float16", {'f', 2}},
    {13, "bfloat16", {'B', 2}},
    {5, "int64", {'i', 8}},
    {4, "int32", {'i', 4}},
    {1, "uint8", {'u', 1}},
    {12, "bool", {'b', 1}},
    {2, "int8", {'i', 1}},
    {3, "int16", {'i', 2}},
    {10, "complex64", {'f', 4}, true},
    {11, "complex128", {'f', 8}, true},
});

}  // namespace

const ScalarType& ScalarType::numbered(std::int64_t number) {
  const auto* found = std::ranges::find(scalar_types, number, &ScalarType::number);
  require(found != scalar_types.end(),
          "it has a tensor of the schema's dtype number {}; Kiln has no 8-bit floats, no complex32, and no unsigned "
          "integers but uint8",
          number);
  return *found;
}

const ScalarType& ScalarType::of(DType dtype) { return *std::ranges::find(scalar_types, dtype, &ScalarType::held_in); }

}  // namespace kiln::detail::pt2
