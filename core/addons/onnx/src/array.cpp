#include "array.hpp"

#include "proto.hpp"

namespace kiln {
namespace detail::onnx {
namespace {

using Stored = proto::TensorProto;
/// Kiln's own dtypes come first.
constexpr auto element_types = std::to_array<ElementType>({
    {Stored::FLOAT, DType::f32, 32},
    {Stored::DOUBLE, DType::f64, 64},
    {Stored::FLOAT16, DType::f16, 16},
    {Stored::BFLOAT16, DType::bf16, 16},
    {Stored::INT64, DType::i64, 64},
    {Stored::INT32, DType::i32, 32},
    {Stored::UINT8, DType::u8, 8, false},
    {Stored::BOOL, DType::boolean, 8, false},
    {Stored::INT4, DType::i32, 4},
    {Stored::UINT4, DType::u8, 4, false},
    {Stored::INT8, DType::i32, 8},
    {Stored::INT16, DType::i32, 16},
    {Stored::UINT16, DType::i32, 16, false},
    {Stored::UINT32, DType::i64, 32, false},
});

Array with_state(ArrayState state) { return AnyBackend::Primitive{std::make_shared<ArrayState>(std::move(state))}; }

AnyHandle made_on_backend(const ArrayState& state) {
  if (state.on_host) return Interpreted::run(op::Constant{*state.on_host});
  if (state.as_bytes) return backend_primitive(constant(*state.as_bytes).cast(DType::i32) - int8_offset);
  const auto entry = [&](SymInt size) { return Value<Interpreted>::full(state.meta.with(Shape{1}), size); };
  return Value<Interpreted>::concat(map_operand(entry, state.open_sizes), 0).reshape(state.meta.shape);
}

Ints fixed(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

}  // namespace

Array of_sizes(Sizes values, const TensorMeta& meta) {
  // Only a size that is known to fit may stay open in a narrower type.
  const auto fits = [&](SymInt size) {
    return meta.dtype == DType::i64 || (meta.dtype == DType::i32 && size >= INT32_MIN && size <= INT32_MAX);
  };
  if (std::ranges::any_of(values, &SymInt::is_open) && std::ranges::all_of(values, fits))
    return with_state({.meta = meta, .open_sizes = std::move(values)});
  return constant(TensorData::from(fixed(values), meta.shape).cast(meta.dtype));
}

Sizes sizes_in(const Array& x) {
  AnyBackend::meta(x);  // throws unless it is a tensor
  if (!x.state->open_sizes.empty()) return x.state->open_sizes;
  const Ints values = AnyBackend::read(x).to_vector<std::int64_t>();
  return {values.begin(), values.end()};
}

Array wrap(AnyHandle x) { return with_state({.meta = meta_in_graph(x), .on_backend = std::move(x)}); }
Array constant(TensorData data) { return with_state({.meta = data.meta(), .on_host = std::move(data)}); }
Array shifted_constant(TensorData bytes) {
  return with_state({.meta = bytes.meta().with(DType::i32), .as_bytes = std::move(bytes)});
}

Array sequence(Arrays items) {
  for (const Array& item : items) AnyBackend::meta(item);  // throws unless it is a tensor
  return with_state({.meta = {}, .items = std::move(items)});
}

const Arrays& items_of(const Array& x) {
  require(x.state != nullptr && x.state->items.has_value(), "a sequence is expected");
  return *x.state->items;
}

AnyHandle backend_primitive(Array x) {
  AnyBackend::meta(x);
  ArrayState& state = *x.state;
  if (state.on_backend.state == nullptr) state.on_backend = made_on_backend(state);
  // Its last owner lets the kernel reuse the storage.
  return x.state.use_count() == 1 ? std::move(state.on_backend) : state.on_backend;
}

std::string type_name(std::int64_t number) {
  const bool is_known = std::in_range<int>(number) && Stored::DataType_IsValid(static_cast<int>(number));
  return is_known ? std::string(Stored::DataType_Name(static_cast<int>(number))) : text("number {}", number);
}

const ElementType& ElementType::numbered(std::int64_t number) {
  const auto* found = std::ranges::find(element_types, number, &ElementType::number);
  if (found == element_types.end()) fail("Kiln does not implement the element type {}", type_name(number));
  return *found;
}

const ElementType& ElementType::of(DType dtype) {
  return *std::ranges::find(element_types, dtype, &ElementType::held_in);
}

Array ElementType::holding(const Array& x) const {
  Array held = x.cast(held_in);
  held.narrow_type = is_narrow() ? number : 0;
  return held;
}

Array ElementType::wrapping(const Array& x) const {
  if (!is_narrow()) return holding(is_integer(held_in) && is_float(x.dtype()) ? x.cast(DType::i64) : x);
  const Array shifted = x.cast(DType::i64) - lowest();
  return holding(
      Array(apply<AnyBackend>(op::Binary{BinaryKind::remainder}, shifted, shifted.scalar(std::int64_t{1} << bits))) +
      lowest());
}

}  // namespace detail::onnx

namespace onnx {

const TensorMeta& AnyBackend::meta(const Primitive& x) {
  detail::require(x.state != nullptr, "a tensor is expected, but the value is empty");
  detail::require(!x.state->items, "a tensor is expected, but the value is a sequence");
  return x.state->meta;
}

TensorData AnyBackend::read(const Primitive& x) {
  meta(x);
  if (x.state->on_host) return *x.state->on_host;
  if (!x.state->open_sizes.empty())
    return TensorData::from(detail::onnx::fixed(x.state->open_sizes), meta(x).shape).cast(meta(x).dtype);
  return detail::Interpreted::read(detail::onnx::backend_primitive(x));
}

std::vector<AnyBackend::Primitive> AnyBackend::run_flat(const graph::AnyOp& op, std::vector<Primitive> operands) {
  for (const Primitive& x : operands) meta(x);  // throws unless it is a tensor
  if (std::optional<Array> result = detail::onnx::compute_on_host(op, operands)) return {std::move(*result)};
  detail::AnyHandles given;
  given.reserve(operands.size());
  for (Primitive& x : operands) given.push_back(detail::onnx::backend_primitive(std::move(x)));
  std::vector<Primitive> results;
  for (detail::AnyHandle& y : detail::Interpreted::run_flat(op, std::move(given)))
    results.push_back(detail::onnx::wrap(std::move(y)));
  return results;
}

}  // namespace onnx
}  // namespace kiln
