// Turns a node's arguments into the types that operators take.

#include "numbers.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

template <class T>
T held_in(Argument given, std::string_view wanted) {
  auto* value = std::get_if<T>(&given.value);
  require(value != nullptr, "{} is expected", wanted);
  return std::move(*value);
}

/// A real value has no imaginary part, and a complex one that must be real loses its own.
Array part_of(const Call& call, Argument given, Part part, DType dtype) {
  const bool is_imaginary = part == Part::imaginary;
  if (auto* z = std::get_if<Complex>(&given.value)) return (is_imaginary ? z->im : z->re).cast(dtype);
  if (const auto* z = given.as<std::complex<double>>()) return number(is_imaginary ? z->imag() : z->real(), dtype);
  auto* x = std::get_if<Array>(&given.value);
  if (x == nullptr) return number(is_imaginary ? 0 : take<Scalar>(call, std::move(given)), dtype);
  if (is_imaginary) return Array::stand_in(x->meta().with(dtype));
  return x->dtype() == dtype ? std::move(*x) : x->cast(dtype);
}

}  // namespace

void convert(const Call&, Argument given, Argument& into) { into = std::move(given); }

void convert(const Call& call, Argument given, Array& into) {
  if (const auto* z = given.as<Complex>())
    into = call.part == Part::imaginary ? z->im : z->re;
  else
    into = held_in<Array>(std::move(given), "a tensor");
}

void convert(const Call& call, Argument given, Promoted& into) {
  into = {part_of(call, std::move(given), call.part, call.dtype())};
}

void convert(const Call& call, Argument given, Operand& into) {
  const DType result = call.dtype();
  const DType wide = result == DType::boolean || is_half_width(result) ? accumulator_of(result) : result;
  into = {part_of(call, std::move(given), call.part, wide)};
}

void convert(const Call& call, Argument given, Complex& into) {
  const auto* z = given.as<Complex>();
  const DType dtype = z != nullptr && !is_float(call.dtype()) ? z->re.dtype() : call.dtype();
  into = {part_of(call, given, Part::real, dtype), part_of(call, given, Part::imaginary, dtype)};
}

void convert(const Call&, Argument given, Scalar& into) {
  into = given.as<bool>() != nullptr ? Scalar(*given.as<bool>()) : held_in<Scalar>(std::move(given), "a number");
}

void convert(const Call& call, Argument given, SymInt& into) { into = as_size(take<Scalar>(call, std::move(given))); }
void convert(const Call& call, Argument given, std::int64_t& into) { into = take<SymInt>(call, std::move(given)); }
void convert(const Call& call, Argument given, double& into) { into = take<Scalar>(call, std::move(given)).real(); }
void convert(const Call& call, Argument given, bool& into) { into = is_nonzero(take<Scalar>(call, std::move(given))); }
void convert(const Call& call, Argument given, Dims& into) { into = Dims(take<Sizes>(call, std::move(given))); }
void convert(const Call&, Argument given, std::string& into) {
  into = held_in<std::string>(std::move(given), "a string");
}
void convert(const Call&, Argument given, Subgraph& into) { into = held_in<Subgraph>(std::move(given), "a graph"); }

}  // namespace kiln::detail::pt2
