#pragma once

#include "arrays.hpp"
#include "kiln/cpu.hpp"
#include "kiln/graph/execute.hpp"
#include "kiln/graph/port.hpp"
#include "kiln/io/weights.hpp"
#include "kiln/optim/optimizer.hpp"

namespace kiln::detail::c {

using Values = graph::Values<Dynamic>;

/// A module of either kind that can be opened. A program of `torch.export` has a kind of its own, since a small build
/// has no `AnyModel`.
class Network {
 public:
  using Change = std::function<AnyHandle(const AnyHandle&)>;

  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  virtual ~Network() = default;

  virtual Values forward(Values inputs) const = 0;
  /// `forward` of a copy, whose parameters and buffers have gone through `change`.
  virtual Values forward_with(const Change& change, Values inputs) const = 0;
  virtual NamedLeaves<Dynamic> parameters() = 0;
  virtual void set_training(bool training) = 0;
  /// Calling the result gives the buffers the values that they have now.
  virtual std::function<void()> buffer_restorer() = 0;
  virtual void load_weights(const std::string& path) = 0;
  virtual void save_weights(const std::string& path) const = 0;
  /// Writes it in its `format`.
  virtual void write(const std::string& path) const = 0;

  std::vector<graph::Port> inputs;
  std::vector<graph::Port> outputs;
  graph::Ending ending = graph::Ending::logits;
  /// The suffix of the file that had its graph, or empty.
  std::string format;
  /// Whether it may change its buffers in evaluation mode too.
  bool has_state = false;
};

template <class Module>
class NetworkOf : public Network {
 public:
  explicit NetworkOf(Module module) : module_(std::move(module)) {}

  Values forward(Values given) const final { return forward_of(module_, std::move(given)); }

  Values forward_with(const Change& change, Values given) const final {
    Module copy = [&] {
      const BackendScope scope(BackendChoice::of<Cpu>());
      return module_;
    }();
    nn::walk(copy, [&](const std::string&, nn::Stored auto& field) {
      using Held = std::remove_cvref_t<decltype(field.get())>;
      field.set(Held(Dynamic::from_inner(change(Dynamic::inner(field.get().primitive())))));
    });
    return forward_of(copy, std::move(given));
  }

  NamedLeaves<Dynamic> parameters() final { return named_leaves<Dynamic>(module_); }
  void set_training(bool training) final { nn::set_training(module_, training); }

  void load_weights(const std::string& path) final { kiln::load(module_, path); }

  std::function<void()> buffer_restorer() final {
    std::vector<std::function<void()>> each;
    nn::walk(module_, [&](const std::string&, nn::AnyBuffer auto& buffer) {
      each.emplace_back([&buffer, values = buffer.get()] { buffer.set(values); });
    });
    return [each = std::move(each)] {
      for (const auto& restore : each) restore();
    };
  }

 protected:
  virtual Values forward_of(const Module& module, Values given) const = 0;
  const Module& module() const { return module_; }

 private:
  Module module_;
};

std::unique_ptr<Network> open_program(const std::string& path);
std::unique_ptr<Network> open_program(std::span<const std::byte> bytes);
/// These exist if `KILN_WITH_FORMATS` is on.
std::unique_ptr<Network> open_any_model(const std::string& path);
std::unique_ptr<Network> open_any_model(std::span<const std::byte> bytes);

}  // namespace kiln::detail::c
