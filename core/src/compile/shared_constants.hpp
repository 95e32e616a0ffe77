#pragma once

#include <mutex>

#include "kiln/graph/plans.hpp"

namespace kiln::detail {

/// The large constants of one model's plans, such as a weight with a batch norm folded into it. Each is computed and
/// held once, for as long as any plan uses it. Threads may share this.
class SharedConstants {
 public:
  /// Gives a tensor to each fixed constant that the rest of `trace` reads.
  void fold(Trace& trace);

 private:
  /// How a constant is computed, in words that are the same in every trace.
  struct Recipe {
    std::string text;
    /// The large literals in it, which the text knows by their address. Holding them keeps that from being reused.
    std::vector<TensorData> literals;
  };
  struct Entry {
    std::weak_ptr<const AnyHandle> tensor;
    std::vector<TensorData> literals;
  };

  /// False if it would be long.
  static bool describe(const Trace& trace, Trace::Id id, Recipe& recipe, int& nodes_left);

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace kiln::detail
