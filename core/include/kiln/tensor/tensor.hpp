#pragma once

#include <iosfwd>

#include "kiln/base/random.hpp"
#include "kiln/ops/backend.hpp"

namespace kiln {

/// The kind of tensors whose dtype, chosen at run time, is f32, f64, f16 or bf16.
struct Float {
  using Element = float;  ///< What `to_vector` gives.
  using Number = double;  ///< Holds a value of any of the dtypes.
  static constexpr std::string_view name = "Float";
  /// Whether `dtype` is of this kind.
  static constexpr bool holds(DType dtype) { return is_float(dtype); }
};

/// The kind of tensors whose dtype, chosen at run time, is i64, i32 or u8.
struct Int {
  using Element = std::int64_t;  ///< What `to_vector` gives.
  using Number = std::int64_t;   ///< Holds a value of any of the dtypes.
  static constexpr std::string_view name = "Int";
  /// Whether `dtype` is of this kind.
  static constexpr bool holds(DType dtype) { return is_integer(dtype); }
};

/// The kind of masks.
struct Bool {
  using Element = bool;  ///< What `to_vector` gives.
  using Number = bool;   ///< What `item` gives.
  static constexpr std::string_view name = "Bool";
  /// Whether `dtype` is of this kind.
  static constexpr bool holds(DType dtype) { return dtype == DType::boolean; }
};

/// The dtype and device of a new tensor.
struct TensorOptions {
  /// Defaults to the dtype of the given values, or else to f32, i64 or bool by the tensor's kind.
  std::optional<DType> dtype = {};
  /// Where the tensor is stored.
  Device device = default_device();
};

/// A shape whose rank is checked: at compile time for `{2, 3}`, at run time for a `Shape`.
template <std::size_t Rank>
struct Sizes {
  /// From one size for each axis.
  template <detail::SizeLike... Size>
    requires(sizeof...(Size) == Rank)
  Sizes(Size... sizes) : shape{SymInt(sizes)...} {}

  /// From a `Shape`. Throws unless it has `Rank` axes.
  template <std::derived_from<Shape> S>
  Sizes(const S& given) : shape(given) {
    detail::require(shape.rank() == Rank, "the shape {} has {} axes, but the tensor's rank is {}", shape, shape.rank(),
                    Rank);
  }

  Shape shape;  ///< The sizes.
};

/// The options of `Tensor::backward`.
struct BackwardOptions {
  /// PyTorch's `retain_graph`: keeps the saved values, so that another pass can go through the same graph.
  bool keep_graph = false;
};

namespace detail {
std::string tensor_text(const TensorMeta& meta, const TensorData& values);

/// While one exists, this thread's new tensors that are filled or random take no memory, and the random ones are zeros.
class Placeholders {
 public:
  Placeholders();
  ~Placeholders();
  Placeholders(const Placeholders&) = delete;
  Placeholders& operator=(const Placeholders&) = delete;

  static bool are_on();
};

struct Anything {
  Anything(const auto&) {}
};

/// The name is a hint, which appears in the compiler's error message.
template <class B>
concept needs_Autodiff_around = !AutodiffBackend<B>;

/// `sum`, `conv2d` and the like are function objects, which argument-dependent lookup does not find. `Tensor` derives
/// from `Base`, so lookup searches this namespace, where lookup.hpp declares a function for each of them.
namespace lookup {
struct Base {};
}  // namespace lookup

}  // namespace detail

/// <kiln/tensor/subscript.hpp> defines it.
template <class Whole, class... Index>
class Part;

/// An immutable array with `Rank` axes on backend `B`. Copies share storage, so tensors are passed by value. Moving one
/// into its last use lets the kernel reuse its storage for the result.
template <class B, std::size_t Rank, class Kind = Float>
class Tensor : detail::lookup::Base {
  static_assert(Rank <= max_rank, "a tensor has at most 8 axes");

 public:
  /// The backend that holds and computes it.
  using Backend = B;
  /// What `to_vector` gives: `float`, `std::int64_t` or `bool`.
  using Element = typename Kind::Element;
  /// What `item` gives: `double`, `std::int64_t` or `bool`.
  using Number = typename Kind::Number;
  /// The number of axes.
  static constexpr std::size_t rank = Rank;

  /// Has size 0 on every axis; at rank 0 it is the number 0.
  Tensor() : Tensor(zeros(Shape(Dims::filled(Rank, 0)))) {}

  /// Wraps a backend's primitive. Throws unless its rank and kind match.
  explicit Tensor(Primitive<B> primitive) : primitive_(std::move(primitive)) {
    static_assert(kiln::Backend<B>, "the first argument of Tensor must be a backend with all the required ops");
    const auto& found = B::meta(primitive_);
    detail::require(found.shape.rank() == Rank && Kind::holds(found.dtype), "{} is not a {} tensor of rank {}", found,
                    Kind::name, Rank);
  }

  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  ~Tensor() = default;

  /// \cond
  // Each of these is a likely first draft, and tells the cure.
  template <class Other>
    requires(!std::same_as<Other, B>)
  Tensor(const Tensor<Other, Rank, Kind>&) {
    static_assert(detail::never<Other>,
                  "the tensor and what takes it are on different backends; move it with to_backend, inner or "
                  "from_inner. For grad, jacobian and the like, pass a model as an argument after x, and do not "
                  "capture it");
  }
  template <class Values>
  void operator=(const Values&) && {  // NOLINT(misc-unconventional-assign-operator)
    static_assert(detail::never<Values>, "assigning to x[i] or x.index(i, j) would not change x; write x.at(i, j) = y");
  }
  Tensor index(std::initializer_list<detail::Anything>) const {
    static_assert(detail::never<B>, "the indices are arguments, without braces: write x.index(Slice(), 0)");
    return *this;
  }
  /// \endcond

  /// Makes a tensor from host data of the same rank, converted to this kind if need be.
  static Tensor from(const TensorData& data, const TensorOptions& options = {}) {
    const DType own = Kind::holds(data.dtype()) ? data.dtype() : dtype_of<Element>;
    return Tensor(apply_checked<B>(op::Constant{data.cast(options.dtype.value_or(own)), options.device}));
  }

  /// `torch.tensor(values).reshape(sizes)`: `values` are in row-major order.
  template <kiln::Element T = Element>
  static Tensor from(const std::vector<T>& values, const Sizes<Rank>& sizes, const TensorOptions& options = {}) {
    return from(TensorData::from(values, sizes.shape), options);
  }

  /// The same for a list in braces, whose numbers are rounded only to the tensor's own dtype.
  static Tensor from(std::initializer_list<Number> values, const Sizes<Rank>& sizes,
                     const TensorOptions& options = {}) {
    return from(std::vector<Number>(values), sizes, {options.dtype.value_or(dtype_of<Element>), options.device});
  }

  /// `torch.full`: `value` everywhere.
  static Tensor full(const Sizes<Rank>& sizes, Scalar value, const TensorOptions& options = {}) {
    op::Full fill{sizes.shape, value, options.dtype.value_or(dtype_of<Element>), options.device};
    if (!detail::Placeholders::are_on()) return Tensor(apply_checked<B>(fill));
    fill.shape = {};
    return Tensor(Value<B>(apply_checked<B>(fill)).expand(sizes.shape));
  }
  /// `torch.zeros`: 0 everywhere.
  static Tensor zeros(const Sizes<Rank>& sizes, const TensorOptions& options = {}) { return full(sizes, 0, options); }
  /// `torch.ones`: 1 everywhere.
  static Tensor ones(const Sizes<Rank>& sizes, const TensorOptions& options = {}) { return full(sizes, 1, options); }

  /// `torch.rand`: uniform samples in [0, 1).
  static Tensor rand(const Sizes<Rank>& sizes, const TensorOptions& options = {}) {
    return uniform(sizes, 0, 1, options);
  }
  /// `torch.randn`: standard normal samples.
  static Tensor randn(const Sizes<Rank>& sizes, const TensorOptions& options = {}) {
    return normal(sizes, 0, 1, options);
  }
  /// Uniform samples in [low, high): `Tensor.uniform_` for `Float`, and `torch.randint` for `Int`.
  static Tensor uniform(const Sizes<Rank>& sizes, Scalar low, Scalar high, const TensorOptions& options = {}) {
    return random(std::same_as<Kind, Float> ? Distribution::uniform : Distribution::integers, low, high, sizes,
                  options);
  }
  /// `torch.normal`: samples with the given mean and standard deviation.
  static Tensor normal(const Sizes<Rank>& sizes, double mean, double deviation, const TensorOptions& options = {}) {
    return random(Distribution::normal, mean, deviation, sizes, options);
  }

  /// The shape, dtype and device together.
  TensorMeta meta() const { return B::meta(primitive_); }
  /// The size of every axis.
  ShapeOfRank<Rank> shape() const { return ShapeOfRank<Rank>(B::meta(primitive_).shape); }
  /// The size of axis `dim`, which counts from the end if negative. Hold it in `auto` to let a graph keep it open.
  SizeOf<B> size(std::int64_t dim) const { return B::meta(primitive_).shape.sym_size(dim); }
  /// The number of elements.
  SizeOf<B> numel() const { return B::meta(primitive_).shape.sym_numel(); }
  /// The element type.
  DType dtype() const { return B::meta(primitive_).dtype; }
  /// Where the tensor is stored.
  Device device() const { return B::meta(primitive_).device; }
  /// The dtype and device, for making other tensors like this one.
  TensorOptions options() const { return {dtype(), device()}; }

  /// The values on the host. Waits for the device.
  TensorData data() const { return B::read(primitive_); }
  /// The elements in row-major order, on the host. Waits for the device. Throws for f64, which floats cannot hold.
  std::vector<Element> to_vector() const {
    detail::require(dtype() != DType::f64, "to_vector() gives floats, but the tensor is f64; use to_vector<double>(x)");
    return data().template to_vector<Element>();
  }
  /// `Tensor.item`: the only element. Waits for the device.
  Number item() const { return data().template item<Number>(); }

  /// Python's `x[i, 1:3, None, ..., mask]` as `x.index(i, Slice(1, 3), None, Ellipsis, mask)`, with the names of
  /// `kiln::indexing`. An `Int` tensor is an index too.
  template <class... Index>
  auto index(const Index&... indices) const {
    return Part<Tensor, Index...>::read(*this, indices...);
  }
  /// `index` for the first axis.
  auto operator[](const auto& first) const { return index(first); }
  /// The same elements as `index`, to assign to: `x.at(Slice(), 0) = y`. Copies of `x` keep their values.
  template <class... Index>
  [[nodiscard]] Part<Tensor, Index...> at(const Index&... indices) & {
    return Part<Tensor, Index...>(*this, indices...);
  }

  /// `Tensor.to(dtype)`, for a dtype of the same kind. `cast` changes the kind.
  Tensor to(DType other) const {
    return other == dtype() ? *this : Tensor(apply_checked<B>(op::Cast{other}, primitive_));
  }
  /// `Tensor.to(device)`: the same values on another device.
  Tensor to(Device other) const {
    return other == device() ? *this : Tensor(apply_checked<B>(op::ToDevice{other}, primitive_));
  }
  /// `Tensor.detach`: the same values, through which no gradient flows.
  Tensor detach() const { return Tensor(apply<B>(op::Detach{}, primitive_)); }

  /// A tensor with these values whose gradient `backward` returns: `requires_grad_()`, or for the result of tracked
  /// tensors `retain_grad()`, through which gradients still flow to those. `detach()` it first to cut that history.
  [[nodiscard]] Tensor require_grad() const
    requires AutodiffBackend<B> && std::same_as<Kind, Float>
  {
    return Tensor(B::require_grad(primitive_));
  }
  /// `Tensor.requires_grad`: whether this is a leaf or was computed from one.
  bool is_tracked() const
    requires AutodiffBackend<B>
  {
    return B::is_tracked(primitive_);
  }

  /// The same storage on the backend that `Autodiff` wraps, without history.
  auto inner() const
    requires AutodiffBackend<B>
  {
    return Tensor<typename B::Inner, Rank, Kind>(B::inner(primitive_));
  }

  /// Wraps a tensor of the inner backend as an untracked constant, sharing its storage.
  template <class Inner>
    requires AutodiffBackend<B> && std::same_as<Inner, typename B::Inner>
  static Tensor from_inner(Tensor<Inner, Rank, Kind> inner) {
    return Tensor(B::from_inner(std::move(inner).primitive()));
  }

  /// `Tensor.backward`: returns the gradients of this one-element tensor with respect to every leaf that it depends on.
  [[nodiscard]] Gradients<B> backward(BackwardOptions how = {}) const
    requires AutodiffBackend<B>
  {
    detail::require(numel() == 1, "backward: the tensor {} is not one number; reduce it or pass a seed", shape());
    return B::backward(primitive_, Value<typename B::Inner>::full(meta(), 1), how.keep_graph);
  }

  /// `Tensor.backward(seed)`: the gradients of `sum(*this * seed)`. The seed has this tensor's shape, on this backend
  /// or on the inner one.
  template <class SeedBackend>
  [[nodiscard]] Gradients<B> backward(const Tensor<SeedBackend, Rank>& seed, BackwardOptions how = {}) const
    requires AutodiffBackend<B>
  {
    detail::require(seed.meta() == meta(), "backward: the seed is {}, but the tensor is {}", seed.meta(), meta());
    if constexpr (std::same_as<SeedBackend, B>)
      return backward(seed.inner(), how);
    else
      return B::backward(primitive_, seed.primitive(), how.keep_graph);
  }

  // Deleted, not asserted, so that generic code can still ask whether a tensor has them.
  void backward(auto&&...) const
    requires detail::needs_Autodiff_around<B>
  = delete;  // use Autodiff<B>, not B
  void require_grad() const
    requires detail::needs_Autodiff_around<B>
  = delete;  // use Autodiff<B>, not B

  /// The backend's own tensor, whose rank and kind are known only at run time.
  const Primitive<B>& primitive() const& { return primitive_; }
  /// The backend's own tensor, for replacing it.
  Primitive<B>& primitive() & { return primitive_; }
  /// Moves the backend's own tensor out.
  Primitive<B>&& primitive() && { return std::move(primitive_); }

  /// The dtype, shape and values as text. Waits for the device.
  friend std::string to_string(const Tensor& x) {
    return detail::tensor_text(x.meta(), x.device().type == DeviceType::meta ? TensorData() : x.data());
  }

 private:
  static Tensor random(Distribution distribution, Scalar a, Scalar b, const Sizes<Rank>& sizes,
                       const TensorOptions& options) {
    if (detail::Placeholders::are_on()) return zeros(sizes, options);
    return Tensor(apply_checked<B>(op::Random{.distribution = distribution,
                                              .a = a,
                                              .b = b,
                                              .seed = next_generator().state(),
                                              .shape = sizes.shape,
                                              .dtype = options.dtype.value_or(dtype_of<Element>),
                                              .device = options.device}));
  }

  Primitive<B> primitive_;
};

/// An optional operand. Its backend is not deduced, so a tensor, a parameter and `std::nullopt` all convert to it.
template <class B, std::size_t Rank>
using OptionalTensor = std::type_identity_t<std::optional<Tensor<B, Rank>>>;

/// A tensor, or a class derived from one.
template <class T>
concept AnyTensor =
    requires(const T& x) { []<class B, std::size_t Rank, class Kind>(const Tensor<B, Rank, Kind>&) {}(x); };

/// Prints a tensor, a shape or a dtype as `to_string` gives it: `std::cout << x`.
template <class T>
  requires AnyTensor<T> || std::derived_from<T, Shape> ||
           detail::is_one_of<T, TensorData, TensorMeta, Dims, DType, Device>
std::ostream& operator<<(std::ostream& out, const T& value) {
  return out << to_string(value);
}

namespace detail {

struct PrimitiveOf {
  template <class B, std::size_t Rank, class Kind>
  Primitive<B> operator()(Tensor<B, Rank, Kind> x) const {
    return std::move(x).primitive();
  }
};
}  // namespace detail

/// Checks and runs an op on tensors, and returns its primitive or primitives.
template <class B, Op O, class... Operands>
Result<B, O> call_untyped(const O& op, Operands... operands) {
  return apply_checked<B>(op, detail::map_operand(detail::PrimitiveOf{}, std::move(operands))...);
}

/// Checks and runs an op on tensors. Every tensor function is one such call, and so is a user's own.
template <AnyTensor Out, Op O, class... Operands>
Out call(const O& op, Operands... operands) {
  return Out(
      apply_checked<typename Out::Backend>(op, detail::map_operand(detail::PrimitiveOf{}, std::move(operands))...));
}

/// The result of `sort`, `topk` and the max pools with indices.
template <class B, std::size_t Rank, class Kind = Float>
struct WithIndices {
  Tensor<B, Rank, Kind> values;  ///< The selected elements.
  Tensor<B, Rank, Int> indices;  ///< Where each came from, in the shape of `values`.

  /// Wraps the two results of an op.
  static WithIndices from(std::array<Primitive<B>, 2> pair) {
    return {Tensor<B, Rank, Kind>(std::move(pair[0])), Tensor<B, Rank, Int>(std::move(pair[1]))};
  }
};

}  // namespace kiln

template <kiln::AnyTensor T>
struct fmt::formatter<T> : kiln::detail::TextFormatter {};
