#include "chain.hpp"

#include <functional>

#include "runs.hpp"

namespace kiln::detail::cpu {
namespace {

/// A smaller tensor stays in the cache between ops anyway.
constexpr Index fewest_chained_elements = 1 << 16;
/// The floats of a piece. A few such fit in the first cache.
constexpr Index piece_floats = 1024;
/// A chain keeps the other operand of each step alive.
constexpr std::size_t most_steps = 6;

/// One op on the result of the steps before it.
struct Step {
  std::function<void(Index count, void* y, const void* const* operands)> run;
  Index work = 1;
  /// Its other operand, if it has one, is a tensor of the same shape or a number.
  std::optional<PieceSource> tensor = {};
  std::optional<float> number = {};
  bool is_other_first = false;
  /// Whether a norm's backward pass is likely to read the result next.
  bool awaits_a_norm = false;

  void apply(Index first, Index count, const float* x, float* y, float* scratch) const {
    if (number) std::fill_n(scratch, count, *number);
    const float* other = tensor ? tensor->read(first, count, scratch, nullptr) : scratch;
    const std::array<const void*, 2> operands{is_other_first ? other : x, is_other_first ? x : other};
    run(count, y, operands.data());
  }
};

struct Links {
  TensorMeta meta;
  Dims strides;
  /// A layer's recipe or a pool's, or an array.
  Handle source;
  Epilogue epilogue = {};
  std::vector<Step> steps = {};
  /// Whether its pieces must be lines: it has a scale for each channel, or reads a recipe that may.
  bool needs_lines = false;
  /// Whether it starts with a layer or a norm, and so can take more into its epilogue.
  bool follows_a_layer = false;

  bool is_epilogue_open() const { return follows_a_layer && steps.empty() && !epilogue.activation; }
};

Dims strides_of(const EpilogueHost& host, const Shape& shape) {
  return host.is_linear() ? shape.strides() : channels_last_strides(shape);
}

class Chain final : public PieceRecipe, public std::enable_shared_from_this<Chain> {
 public:
  explicit Chain(Links links) : links_(std::move(links)) {}

  const Links& links() const { return links_; }

  /// Null unless the layer before it can apply its epilogue.
  std::shared_ptr<const EpilogueHost> host() const {
    auto found = is_only_handle(links_.source) ? recipe_as<EpilogueHost>(links_.source) : nullptr;
    if (found == nullptr || links_.epilogue.scale.empty()) return found;
    const Shape& shape = links_.meta.shape;
    const bool has_same_channels = !found->is_linear() || shape.rank() == 2;
    return has_same_channels && !is_per_sample() ? found : nullptr;
  }

  const Dims& strides() const override { return links_.strides; }
  bool needs_scratch() const override { return !links_.steps.empty(); }
  Index kept_bytes() const override { return stored_bytes(links_.source) + links_.epilogue.kept_bytes(); }
  bool is_costly_to_keep() const override { return !links_.steps.empty() && !links_.steps.back().awaits_a_norm; }

  Array make(const TensorMeta& meta) const override {
    if (const auto layer = host()) {
      Array y = layer->make_with(meta, links_.epilogue);
      if (links_.steps.empty()) return y;
      Links rest{meta, links_.strides, wrap_view(std::move(y)), {}, links_.steps, links_.needs_lines};
      return std::make_shared<Chain>(std::move(rest))->make(meta);
    }
    prepare();
    const Array out = claim_output();
    Index work = 1;
    for (const Step& step : links_.steps) work += step.work;
    produce_all(out, links_.needs_lines ? Lines(meta.shape).floats() : piece_floats, work);
    return out;
  }

  void prepare() const override {
    std::call_once(is_prepared_, [&] { source_.emplace(links_.source, links_.strides, /*has_scratch=*/false); });
  }

  void produce(Index first, Index count, float* out, float* scratch) const override {
    const float* x = source_->read(first, count, out, nullptr);
    if (!links_.epilogue.is_empty()) {
      const Shape& shape = links_.meta.shape;
      const Index channels = links_.epilogue.scale.empty() ? count : shape[1];
      const Index first_coefficient = is_per_sample() ? first / shape.from(1).numel() * channels : 0;
      simd().finish(count / channels, channels, x, links_.epilogue.finish_at(first, first_coefficient), out);
      x = out;
    }
    for (const Step& step : links_.steps) step.apply(first, count, std::exchange(x, out), out, scratch);
  }

 private:
  bool is_per_sample() const {
    return !links_.epilogue.scale.empty() && std::ssize(links_.epilogue.scale) > links_.meta.shape[1];
  }

  /// Where the result goes: over the source, if nothing else can read either that or this recipe.
  Array claim_output() const {
    const Array* source = source_->array();
    if (source != nullptr && weak_from_this().use_count() == 1 && is_only_handle(links_.source)) {
      links_.source = {};
      if (claim_for_writing(*source)) return *source;
      links_.source = wrap_view(*source);
    }
    return Array::allocate(links_.meta, links_.strides);
  }

  /// Making the result gives its source up.
  mutable Links links_;
  mutable std::once_flag is_prepared_;
  mutable std::optional<PieceSource> source_;
};

/// A chain that cannot be joined is materialized, so that recipes do not nest ever deeper.
Handle as_source(const Handle& x) {
  if (recipe_as<Chain>(x) != nullptr) take(x);
  return x;
}

/// The chain that `x` is the end of, if an op on `x` can join it. With another handle, its work would be done twice.
std::optional<Links> open_chain(const Handle& x) {
  if (!is_only_handle(x)) return std::nullopt;
  if (const auto chain = recipe_as<Chain>(x))
    return chain->links().steps.size() < most_steps ? std::optional(chain->links()) : std::nullopt;
  const auto host = recipe_as<EpilogueHost>(x);
  if (host == nullptr) return std::nullopt;
  const TensorMeta& meta = Cpu::meta(x);
  return Links{.meta = meta, .strides = strides_of(*host, meta.shape), .source = x, .follows_a_layer = true};
}

/// The same, or else a new chain, if `x` is large and dense.
std::optional<Links> chain_from(const Handle& x) {
  const TensorMeta& meta = Cpu::meta(x);
  if (meta.dtype != DType::f32 || meta.shape.numel() < fewest_chained_elements || lasting_recipe_of(x) != nullptr)
    return std::nullopt;
  std::optional<Links> open = open_chain(x);
  if (open && (!open->needs_lines || Lines(meta.shape).floats() >= piece_floats / 4)) return open;
  open.reset();  // or it would keep a layer from applying its epilogue
  const Array values = take(x);
  return values.is_dense() ? std::optional(Links{meta, values.strides, x}) : std::nullopt;
}

/// `x` is given up first, so that the chain is the only owner of its source.
Handle deferred(Links links, Handle& x) {
  x = {};
  const TensorMeta meta = links.meta;
  return defer(meta, std::make_shared<Chain>(std::move(links)));
}

std::optional<Handle> with_step(Handle& x, Step step) {
  std::optional<Links> links = chain_from(x);
  if (!links) return std::nullopt;
  links->steps.push_back(std::move(step));
  return deferred(std::move(*links), x);
}

std::optional<Handle> with_step(Handle& x, Step step, Handle& other) {
  const bool is_number =
      Cpu::meta(other).shape.numel() == 1 && Cpu::meta(other).shape.rank() <= Cpu::meta(x).shape.rank();
  if (!is_number && Cpu::meta(other) != Cpu::meta(x)) return std::nullopt;
  std::optional<Links> links = chain_from(x);
  if (!links) return std::nullopt;
  const Array values = take(other);
  if (!is_number && !values.has_strides_of(links->strides)) return std::nullopt;
  other = {};
  if (is_number)
    step.number = *values.as<float>();
  else
    step.tensor.emplace(wrap_view(values), links->strides, /*has_scratch=*/false);
  links->steps.push_back(std::move(step));
  return deferred(std::move(*links), x);
}

std::optional<Handle> with_residual(Handle& x, Handle& residual) {
  std::optional<Links> links = open_chain(x);
  if (!links || !links->is_epilogue_open() || links->epilogue.residual || Cpu::meta(residual) != links->meta)
    return std::nullopt;
  links->epilogue.residual = with_strides(take(std::move(residual)), links->strides);
  return deferred(std::move(*links), x);
}

/// In a conv net, `y` is computed again line by line, and the result waits for a norm's backward pass to read it so.
std::optional<Handle> with_clamp_mask(const Nonlinearity& clamp, Handle& y, Handle& grad) {
  const TensorMeta meta = Cpu::meta(y);
  if (!can_fuse(meta) || meta.shape.rank() < 3) return std::nullopt;
  const Dims strides = channels_last_strides(meta.shape);
  const auto recipe = recipe_as<PieceRecipe>(y);
  if (recipe != nullptr ? recipe->strides() != strides : !take(y).has_strides_of(strides)) return std::nullopt;
  std::optional<Links> links = recipe_as<Chain>(grad) != nullptr ? open_chain(grad) : std::nullopt;
  if (!links || links->strides != strides) links = {meta, strides, as_source(grad)};
  links->needs_lines = true;
  links->steps.push_back({.run = ActivationBackwardRun{clamp},
                          .tensor = PieceSource(std::move(y), strides, /*has_scratch=*/false),
                          .is_other_first = true,
                          .awaits_a_norm = true});
  return deferred(std::move(*links), grad);
}

}  // namespace

Handle defer_epilogue(Handle x, Epilogue epilogue) {
  const TensorMeta meta = Cpu::meta(x);
  return deferred({.meta = meta,
                   .strides = channels_last_strides(meta.shape),
                   .source = as_source(x),
                   .epilogue = std::move(epilogue),
                   .needs_lines = true,
                   .follows_a_layer = true},
                  x);
}

std::pair<std::shared_ptr<const EpilogueHost>, Epilogue> host_of(const Handle& x) {
  if (!is_only_handle(x)) return {};
  const auto chain = recipe_as<Chain>(x);
  if (chain == nullptr) return {recipe_as<EpilogueHost>(x), {}};
  if (!chain->links().steps.empty()) return {};
  return {chain->host(), chain->links().epilogue};
}

std::optional<Handle> chain_unary(UnaryKind kind, Handle& x) {
  return with_step(x, {UnaryRun{kind, DType::f32}, work_of(kind)});
}

std::optional<Handle> chain_binary(BinaryKind kind, Handle& a, Handle& b) {
  if (Cpu::meta(a).dtype != DType::f32) return std::nullopt;
  if (kind == BinaryKind::add) {
    if (std::optional<Handle> sum = with_residual(a, b)) return sum;
    if (std::optional<Handle> sum = with_residual(b, a)) return sum;
  }
  const Index size = Cpu::meta(a).shape.numel();
  if (std::max(size, Cpu::meta(b).shape.numel()) < fewest_chained_elements) return std::nullopt;
  // The chain goes on through the operand that has no other use, so that its result can take that one's memory.
  const bool is_b_spare = is_only_handle(b) && (!is_only_handle(a) || recipe_as<Chain>(b) != nullptr);
  const bool follows_b = size == 1 || (is_b_spare && Cpu::meta(b).shape.numel() == size);
  const Step step{.run = BinaryRun{kind, DType::f32}, .work = work_of(kind), .is_other_first = follows_b};
  return follows_b ? with_step(b, step, a) : with_step(a, step, b);
}

std::optional<Handle> chain_activation(const Nonlinearity& function, Handle& x) {
  if (std::optional<Links> links = open_chain(x); links && links->is_epilogue_open()) {
    links->epilogue.activation = function;
    return deferred(std::move(*links), x);
  }
  return with_step(x, {ActivationRun{function}, work_of(function)});
}

std::optional<Handle> chain_activation_backward(const Nonlinearity& function, Handle& x, Handle& grad) {
  if (function.is_clamp()) {
    if (std::optional<Handle> masked = with_clamp_mask(function, x, grad)) return masked;
  }
  return with_step(grad, {.run = ActivationBackwardRun{function}, .work = work_of(function), .is_other_first = true},
                   x);
}

}  // namespace kiln::detail::cpu
