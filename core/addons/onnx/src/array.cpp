#include "array.hpp"

#include "kiln/graph/inspect.hpp"
#include "proto.hpp"

namespace kiln {
namespace detail::onnx {
namespace {

thread_local const ActiveRunner* active_runner = nullptr;

const ActiveRunner& running() {
  require(active_runner != nullptr, "onnx::AnyBackend works only within an operator of a running model");
  return *active_runner;
}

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

}  // namespace

ActiveRunner::ActiveRunner(const Runner& runner, double* flops)
    : runner_(runner), flops_(flops), outer_(std::exchange(active_runner, this)) {}
ActiveRunner::~ActiveRunner() { active_runner = outer_; }

Array wrap(Erased x) { return with_state({.meta = x.meta, .on_backend = std::move(x.primitive)}); }
Array constant(TensorData data) { return with_state({.meta = data.meta(), .on_host = std::move(data)}); }

Array sequence(Arrays items) {
  for (const Array& item : items) AnyBackend::meta(item);  // throws unless it is a tensor
  return with_state({.meta = {}, .items = std::move(items)});
}

const Arrays& items_of(const Array& x) {
  require(x.state != nullptr && x.state->items.has_value(), "a sequence is expected");
  return *x.state->items;
}

std::any backend_primitive(Array x) {
  AnyBackend::meta(x);
  ArrayState& state = *x.state;
  if (!state.on_backend.has_value())
    state.on_backend = std::move(running().runner_.run(op::Constant{*state.on_host}, {})[0].primitive);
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
  return x.state->on_host ? *x.state->on_host : detail::onnx::running().runner_.read(x.state->on_backend);
}

std::vector<AnyBackend::Primitive> AnyBackend::run_flat(const graph::AnyOp& op, std::vector<Primitive> operands) {
  std::vector<TensorMeta> metas;
  std::vector<TensorData> known;
  for (const Primitive& x : operands) {
    metas.push_back(meta(x));
    if (x.state->on_host) known.push_back(*x.state->on_host);
  }
  if (known.size() == operands.size()) {
    if (std::optional<TensorData> result = detail::onnx::compute_on_host(op, known))
      return {detail::onnx::constant(std::move(*result))};
  }
  const detail::onnx::ActiveRunner& active = detail::onnx::running();
  std::vector<std::any> given;
  given.reserve(operands.size());
  for (Primitive& x : operands) given.push_back(detail::onnx::backend_primitive(std::move(x)));
  std::vector<Primitive> results;
  for (detail::Erased& y : active.runner_.run(op, std::move(given)))
    results.push_back(detail::onnx::wrap(std::move(y)));
  if (active.flops_ != nullptr) *active.flops_ += detail::flops_of(op, metas, meta(results[0]).shape);
  return results;
}

}  // namespace onnx
}  // namespace kiln
