#pragma once

#include <memory>
#include <optional>

#include "kiln/base/tensor_data.hpp"

/// How the tools of <kiln/debug.hpp> see the ops of a thread. Without such a tool, an op pays for one test.
namespace kiln::detail {

/// An op that a user's code ran, or its backward pass.
struct OpSite {
  std::string op;
  /// As in "in the layer ...". It may be empty.
  std::string place = {};
  bool is_backward = false;
};

/// Refers to a tensor of any backend.
class TensorProbe {
 public:
  template <class B>
  static TensorProbe of(const typename B::Primitive& x) {
    const auto read = [](const void* held) -> TensorData {
      return B::read(*static_cast<const typename B::Primitive*>(held));
    };
    return {B::meta(x), &x, read, [](Device device) { B::sync(device); }};
  }

  TensorData read() const { return read_held(held); }

  TensorMeta meta;
  const void* held;
  TensorData (*read_held)(const void* held);
  void (*sync)(Device device);
};

/// While one lives, it is told of this thread's ops. The ops that those are made of are not reported. Like a lock guard
/// it may be declared const, so what the ops change in it is mutable.
class Watcher {
 public:
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  /// The newest on this thread, or null.
  static const Watcher* active();
  /// The backward pass of the op that is running, or null if none is watched.
  static std::unique_ptr<const OpSite> backward_site();

  virtual void on_start(const OpSite& site) const = 0;
  virtual void on_operand(const TensorProbe& x) const = 0;
  /// In a backward pass, the results are the gradients of the operands.
  virtual void on_result(const OpSite& site, const TensorProbe& x) const = 0;
  /// Its name in the model, if that is known.
  virtual std::optional<std::string> name_of_layer(const void* address, std::string_view kind) const = 0;

 protected:
  Watcher();
  virtual ~Watcher();

 private:
  friend class WatchedOp;
  friend class WatchedLayer;

  mutable const Watcher* older_;
  mutable std::optional<OpSite> running_;
  mutable std::string layer_;
  mutable std::string last_layer_;
};

/// While it lives, nothing is watched. A backend that only records ops has no values to show.
class Unwatched {
 public:
  Unwatched();
  ~Unwatched();
  Unwatched(const Unwatched&) = delete;
  Unwatched& operator=(const Unwatched&) = delete;
};

/// Lives while an op runs. It does nothing within another.
class WatchedOp {
 public:
  explicit WatchedOp(std::string_view op);
  /// It does nothing for a null `site`, so the ops of that backward pass are reported one by one.
  explicit WatchedOp(const OpSite* site);
  ~WatchedOp();
  WatchedOp(const WatchedOp&) = delete;
  WatchedOp& operator=(const WatchedOp&) = delete;

  /// `x` is a primitive of `B`, or an optional or a list of them.
  template <class B>
  void show_operand(const auto& x) const {
    if (watcher_ != nullptr) probe_each<B>(x, &WatchedOp::on_operand);
  }
  template <class B>
  void show_result(const auto& x) const {
    if (watcher_ != nullptr) probe_each<B>(x, &WatchedOp::on_result);
  }

 private:
  template <class B, class T>
  void probe_each(const T& x, void (WatchedOp::*show)(const TensorProbe&) const) const {
    if constexpr (std::is_base_of_v<typename B::Primitive, T>) {
      (this->*show)(TensorProbe::of<B>(x));
    } else if constexpr (requires { x.has_value(); }) {
      if (x) probe_each<B>(*x, show);
    } else {
      for (const auto& item : x) probe_each<B>(item, show);
    }
  }

  void start(OpSite site);
  void on_operand(const TensorProbe& x) const;
  void on_result(const TensorProbe& x) const;

  const Watcher* watcher_ = nullptr;
};

/// Lives while a layer runs under a `Watcher`.
class WatchedLayer {
 public:
  WatchedLayer(const void* address, std::string_view kind, const std::string& description);
  ~WatchedLayer();
  WatchedLayer(const WatchedLayer&) = delete;
  WatchedLayer& operator=(const WatchedLayer&) = delete;

 private:
  const Watcher& watcher_;
  std::string outer_;
};

/// A backend that computes, or a decorator. Those with a `Size` of their own only record ops, or pass them on.
template <class B>
concept Watchable = !requires { typename B::Size; };

}  // namespace kiln::detail
