#include "fusion.hpp"

namespace kiln::detail::cpu {
namespace {

class EpilogueRecipe final : public LineRecipe {
 public:
  EpilogueRecipe(Handle x, Epilogue epilogue)
      : lines_(Cpu::meta(x).shape), x_(std::move(x)), epilogue_(std::move(epilogue)) {}

  const Handle& input() const { return x_; }
  const Epilogue& epilogue() const { return epilogue_; }

  std::shared_ptr<const EpilogueHost> host() const {
    return is_only_handle(x_) && !is_per_sample() ? recipe_as<EpilogueHost>(x_) : nullptr;
  }

  Index kept_bytes() const override { return stored_bytes(x_) + epilogue_.kept_bytes(); }

  Array make(const TensorMeta& meta) const override {
    if (const auto found = host()) return found->make_with(epilogue_);
    return LineRecipe::make(meta);
  }

  void prepare() const override {
    std::call_once(is_prepared_, [&] { source_ = channels_last(take(x_)); });
  }

  void produce(Index line, float* out, float*) const override {
    const Index offset = line * lines_.floats();
    const Index first_coefficient = is_per_sample() ? line / lines_.per_sample * lines_.channels : 0;
    simd().finish(lines_.pixels, lines_.channels, source_.as<float>() + offset,
                  epilogue_.finish_at(offset, first_coefficient), out);
  }

 private:
  bool is_per_sample() const { return std::ssize(epilogue_.scale) > lines_.channels; }

  Lines lines_;
  Handle x_;
  Epilogue epilogue_;
  mutable std::once_flag is_prepared_;
  mutable Array source_;
};

/// The backward pass of ReLU or another clamp: the gradient where the output is within the bounds, else 0.
class ClampMaskRecipe final : public LineRecipe {
 public:
  ClampMaskRecipe(const Nonlinearity& clamp, Handle y, Handle grad)
      : clamp_(clamp), floats_(Lines(Cpu::meta(y).shape).floats()), y_(std::move(y)), grad_(std::move(grad)) {}

  // Neither operand's own recipe needs scratch.
  void produce(Index line, float* out, float* scratch) const override {
    simd().activate_backward(clamp_, floats_, y_.read(line, scratch, nullptr), grad_.read(line, out, nullptr), out);
  }

 private:
  Nonlinearity clamp_;
  Index floats_;
  LineSource y_;
  LineSource grad_;
};

/// The input and epilogue of `x`, if further ops can be fused into it. That needs `x` to have no other handle, or its
/// work would be done twice.
std::optional<std::pair<Handle, Epilogue>> open_epilogue(const Handle& x) {
  if (!is_only_handle(x)) return std::nullopt;
  if (const auto recipe = recipe_as<EpilogueRecipe>(x)) {
    if (!recipe->epilogue().activation) return std::pair(recipe->input(), recipe->epilogue());
  }
  if (recipe_as<EpilogueHost>(x) != nullptr) return std::pair(x, Epilogue());
  return std::nullopt;
}

}  // namespace

Array LineRecipe::make(const TensorMeta& meta) const {
  prepare();
  const Lines lines(meta.shape);
  Array out = Array::allocate(meta, channels_last_strides(meta.shape));
  parallel_for(lines.count, lines.floats(), [&](Index first, Index last) {
    const Buffer<float> scratch(lines.floats());
    for (Index line = first; line < last; ++line) produce(line, out.as<float>() + line * lines.floats(), scratch.get());
  });
  return out;
}

LineSource::LineSource(Handle x) : floats_(Lines(Cpu::meta(x).shape).floats()), recipe_(recipe_as<LineRecipe>(x)) {
  if (recipe_ != nullptr)
    recipe_->prepare();
  else
    array_ = channels_last(take(std::move(x)));
}

const float* LineSource::read(Index line, float* buffer, float* scratch) const {
  if (recipe_ == nullptr) return array_.as<float>() + line * floats_;
  recipe_->produce(line, buffer, scratch);
  return buffer;
}

Finish Epilogue::finish_at(Index offset, Index first_coefficient) const {
  return {scale.empty() ? nullptr : scale.data() + first_coefficient,
          shift.empty() ? nullptr : shift.data() + first_coefficient,
          residual ? residual->as<float>() + offset : nullptr, activation};
}

std::pair<std::shared_ptr<const EpilogueHost>, Epilogue> host_of(const Handle& x) {
  if (!is_only_handle(x)) return {};
  if (const auto recipe = recipe_as<EpilogueRecipe>(x)) return {recipe->host(), recipe->epilogue()};
  return {recipe_as<EpilogueHost>(x), {}};
}

Handle defer_epilogue(Handle x, Epilogue epilogue) {
  // Any other line recipe is materialized first, so chains of recipes stay short.
  if (recipe_as<LineRecipe>(x) != nullptr) x = wrap(take(std::move(x)));
  const TensorMeta meta = Cpu::meta(x);
  return defer(meta, std::make_shared<EpilogueRecipe>(std::move(x), std::move(epilogue)));
}

std::optional<Handle> fuse_activation(Handle& x, const Nonlinearity& function) {
  auto open = open_epilogue(x);
  if (!open) return std::nullopt;
  x = {};
  open->second.activation = function;
  return defer_epilogue(std::move(open->first), std::move(open->second));
}

std::optional<Handle> fuse_add(Handle& a, Handle& b) {
  for (const auto& [host, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    auto open = open_epilogue(*host);
    if (!open || open->second.residual || Cpu::meta(a) != Cpu::meta(b)) continue;
    *host = {};
    open->second.residual = channels_last(take(std::move(*other)));
    return defer_epilogue(std::move(open->first), std::move(open->second));
  }
  return std::nullopt;
}

std::optional<Handle> fuse_clamp_backward(const Nonlinearity& clamp, Handle& y, Handle& grad) {
  const TensorMeta meta = Cpu::meta(y);
  if (!can_fuse(meta) || meta.shape.rank() < 3) return std::nullopt;
  if (recipe_as<LineRecipe>(y) == nullptr && !take(y).has_strides_of(channels_last_strides(meta.shape)))
    return std::nullopt;
  for (Handle* operand : {&y, &grad}) {
    if (recipe_as<ClampMaskRecipe>(*operand) != nullptr) take(*operand);
  }
  return defer(meta, std::make_shared<ClampMaskRecipe>(clamp, std::move(y), std::move(grad)));
}

}  // namespace kiln::detail::cpu
