#include "planned_tokens.hpp"

#include "../capturing.hpp"
#include "kiln/cpu.hpp"

namespace kiln::detail {
namespace {

using graph::Capture;

std::vector<Tensor<Dynamic, 4>*> tensors_in(DynamicCaches& caches) {
  std::vector<Tensor<Dynamic, 4>*> all;
  for (nn::KeyValueCache<Dynamic>& layer : caches)
    std::ranges::copy(CacheAccess::tensors(layer), std::back_inserter(all));
  return all;
}

/// With the inputs and outputs that `TokenPlan` asks for.
Trace trace_of_token(const Module& decoder, DynamicCaches caches) {
  const std::unique_ptr<Module> twin = decoder.clone();
  CapturedCall call(Device::cpu());
  const BackendScope recording(BackendChoice::of<Capture>());
  const SymInt position = call.open_size("position", caches.at(0).size());
  const Tensor<Dynamic, 2, Int> token(as_dynamic(call.input({{1, 1}, DType::i64})));
  for (Tensor<Dynamic, 4>* stored : tensors_in(caches)) stored->primitive() = as_dynamic(call.input(stored->meta()));
  for (nn::KeyValueCache<Dynamic>& layer : caches) CacheAccess::set_size(layer, position);
  capture_weights(*twin, call);

  std::vector<Capture::Primitive> outputs{as_captured(twin->cached_logits(token, caches))};
  for (const nn::KeyValueCache<Dynamic>& layer : caches) {
    if (layer.sym_size() != position + 1) throw Untraceable("a cache does not grow by one position");
  }
  for (const Tensor<Dynamic, 4>* stored : tensors_in(caches)) outputs.push_back(as_captured(stored->primitive()));
  return call.finish(outputs);
}

class PlannedTokens final : public TokenShortcut<DynamicCaches> {
 public:
  explicit PlannedTokens(const Module& decoder) : decoder_(&decoder) {}

  std::optional<TensorData> read(std::int64_t id, DynamicCaches& caches) override {
    const std::int64_t position = caches.empty() ? 0 : caches[0].size();
    if ((plan_ == nullptr || !plan_->takes(position)) && !prepare(caches, position)) return std::nullopt;
    const std::span<const float> logits = plan_->run(id, position);
    for (nn::KeyValueCache<Dynamic>& layer : caches) CacheAccess::set_size(layer, position + 1);
    TensorData copy = TensorData::allocate({1, std::ssize(logits)}, DType::f32);
    std::ranges::copy(logits, copy.mutable_values<float>().begin());
    return copy;
  }

  void let_go() override {
    plan_ = nullptr;
    has_no_plan_ = false;
    has_read_one_ = false;
  }

 private:
  bool prepare(DynamicCaches& caches, std::int64_t position) {
    plan_ = nullptr;
    const auto is_usual = [&](const nn::KeyValueCache<Dynamic>& layer) {
      return layer.size() == position && !layer.padding();
    };
    // A single token may also be the end of a prompt, after which the caches are joined or cut.
    if (!std::exchange(has_read_one_, true) || has_no_plan_ || !std::ranges::all_of(caches, is_usual)) return false;
    try {
      plan_ = prepare_tokens(*decoder_, caches);
    } catch (const Untraceable&) {
      has_no_plan_ = true;
    } catch (const Error&) {
      // The model now reads the token itself, and so reports any fault that is its own.
      has_no_plan_ = true;
    }
    return plan_ != nullptr;
  }

  const Module* decoder_;
  std::unique_ptr<TokenPlan> plan_;
  bool has_no_plan_ = false;
  bool has_read_one_ = false;
};

}  // namespace

std::unique_ptr<TokenPlan> prepare_tokens(const Module& decoder, DynamicCaches& caches) {
  // Preparing takes as long as a few tokens, so it should serve many.
  constexpr std::int64_t least_room = 256;
  const std::int64_t size = caches.at(0).size();
  const std::int64_t room = std::min(std::max(least_room, size / 4), decoder.context_length() - size);
  for (nn::KeyValueCache<Dynamic>& layer : caches) CacheAccess::reserve(layer, size + std::max<std::int64_t>(room, 1));
  const AnyHandles tensors =
      map_operand([](const Tensor<Dynamic, 4>* x) { return Dynamic::inner(x->primitive()); }, tensors_in(caches));
  return std::make_unique<TokenPlan>([&] { return trace_of_token(decoder, caches); }, tensors);
}

std::unique_ptr<TokenShortcut<DynamicCaches>> planned_tokens(const Module& decoder) {
  if (!ActiveRunner().is(runner_of<Cpu>())) return nullptr;
  return std::make_unique<PlannedTokens>(decoder);
}

}  // namespace kiln::detail
