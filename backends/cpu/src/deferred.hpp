#pragma once

#include <atomic>

#include "array.hpp"

/// Lazy evaluation. A handle holds an array, or a recipe that computes one. A kernel that recognizes its operand's
/// recipe fuses it into its own loop, so the operand is never written to memory. For any other kernel, the operand is
/// materialized first, once.
namespace kiln::detail::cpu {

class Recipe {
 public:
  Recipe() = default;
  Recipe(const Recipe&) = delete;
  Recipe& operator=(const Recipe&) = delete;
  virtual ~Recipe() = default;

  virtual Array make(const TensorMeta& meta) const = 0;
  /// The size of the storage that it keeps alive, if that may be far more than its result's.
  virtual Index kept_bytes() const { return 0; }
  /// Whether it keeps several operands as large as its result alive, and no later kernel is expected to read it.
  virtual bool is_costly_to_keep() const { return false; }
  /// Whether the values are already computed and only stored in a compact form, so that `sync` can skip them.
  virtual bool is_only_an_encoding() const { return false; }
  /// Whether the handle keeps that form, so that each kernel that cannot read it has an array made for itself.
  virtual bool stays_encoded() const { return false; }
};

/// The result of an op. It is copied if code outside Kiln may change it, as when the op had nothing to do.
Handle wrap(Array x);
/// The result of an op that is a view in PyTorch too, and so goes on sharing any memory.
Handle wrap_view(Array x);
Handle defer(const TensorMeta& meta, std::shared_ptr<const Recipe> recipe);

/// The array of `x`, materialized now if it was deferred. It is the storage's only owner if `x` was.
Array take(Handle x);

/// Null once the array has been materialized.
std::shared_ptr<const Recipe> recipe_of(const Handle& x);

/// The size of the storage of `x`, or 0 while it is deferred.
Index stored_bytes(const Handle& x);

/// Null unless it `stays_encoded`. This takes no lock.
const Recipe* lasting_recipe_of(const Handle& x);

template <class R>
std::shared_ptr<const R> recipe_as(const Handle& x) {
  return std::dynamic_pointer_cast<const R>(recipe_of(x));
}

inline bool is_only_handle(const Handle& x) { return x.state.use_count() == 1; }

}  // namespace kiln::detail::cpu
