#pragma once

#include <atomic>

#include "array.hpp"

/// A handle holds an array, or a recipe for one. A kernel that knows the recipe of its operand folds it into its own
/// loop, so the operand never passes through memory. Any other kernel has it made first, once.
namespace kiln::detail::cpu {

class Recipe {
 public:
  Recipe() = default;
  Recipe(const Recipe&) = delete;
  Recipe& operator=(const Recipe&) = delete;
  virtual ~Recipe() = default;

  virtual Array make(const TensorMeta& meta) const = 0;
  /// Whether the values are known already, and are only kept in a smaller form.
  virtual bool is_only_an_encoding() const { return false; }
};

Handle wrap(Array x);
Handle defer(const TensorMeta& meta, std::shared_ptr<const Recipe> recipe);

/// The array, which is made now if it has not been. It is the storage's only owner if `x` was.
Array take(Handle x);

/// Null once the array has been made.
std::shared_ptr<const Recipe> recipe_of(const Handle& x);

template <class R>
std::shared_ptr<const R> recipe_as(const Handle& x) {
  return std::dynamic_pointer_cast<const R>(recipe_of(x));
}

inline bool is_only_handle(const Handle& x) { return x.state.use_count() == 1; }

}  // namespace kiln::detail::cpu
