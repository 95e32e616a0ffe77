#pragma once

#include <deque>
#include <functional>

#include "kiln/io/file.hpp"

namespace kiln::detail {

/// A Python object as a pickle describes it. Calls are recorded and never made.
struct PickleObject {
  /// `other` stands for values that nothing here looks into: floats, bytes, sets and integers beyond 64 bits.
  enum class Kind : std::uint8_t { none, integer, string, tuple, list, dict, global, call, persistent_id, other };

  Kind kind = Kind::none;
  bool has_state = false;  ///< Whether Python would go on to call its `__setstate__`.
  int depth = 0;
  std::int64_t integer = 0;  ///< Booleans are 0 and 1.
  std::string text = {};     ///< A string's UTF-8, or the "module.name" of a global or of the function that is called.
  const PickleObject* arguments = nullptr;  ///< Those of a call, or the value of a persistent id.
  /// The elements; for a dict, and for a call that makes one, keys and values in turn.
  std::vector<const PickleObject*> items = {};
};

/// A pickle of protocol 2 to 5. It owns all objects in one flat list, so cycles and nesting need no recursion.
class Pickle {
 public:
  static constexpr std::uint64_t most_bytes = 128 << 20;
  static constexpr std::size_t most_objects = 2'000'000;
  static constexpr std::size_t most_instructions = 8 * most_objects;
  static constexpr int most_depth = 100;

  /// Gets each "module.name" as soon as it is read, and throws to refuse it.
  using GlobalCheck = std::function<void(const std::string& name)>;

  /// Reads the pickle that starts at `offset`.
  Pickle(const io::ByteSource& source, std::uint64_t offset, const GlobalCheck& check);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleObject& root() const { return *root_; }
  const std::deque<PickleObject>& objects() const { return objects_; }
  /// The offset of the first byte after the pickle.
  std::uint64_t end() const { return end_; }

 private:
  std::deque<PickleObject> objects_;
  const PickleObject* root_ = nullptr;
  std::uint64_t end_ = 0;
};

}  // namespace kiln::detail
