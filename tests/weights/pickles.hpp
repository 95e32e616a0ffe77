#pragma once

#include <string>
#include <vector>

#include "kiln/io/bytes.hpp"

/// Writes pickles that PyTorch would not. Each function returns the instructions that make one object.
namespace kiln::test::weights::pickle {

inline std::string integer(std::int64_t value) {
  return "\x8A\x08" + detail::little_endian_bytes(static_cast<std::uint64_t>(value), 8);
}

inline std::string string(const std::string& text) { return "X" + detail::little_endian_bytes(text.size(), 4) + text; }

inline std::string global(const std::string& module, const std::string& name) {
  return "c" + module + "\n" + name + "\n";
}

inline std::string tuple(const std::string& items) { return "(" + items + "t"; }

inline std::string dict(const std::string& keys_and_values) { return "}(" + keys_and_values + "u"; }

inline std::string call(const std::string& function, const std::string& arguments) {
  return function + tuple(arguments) + "R";
}

inline std::string integers(const std::vector<std::int64_t>& values) {
  std::string items;
  for (const std::int64_t value : values) items += integer(value);
  return tuple(items);
}

inline constexpr std::int64_t storage_size = 4096;

/// A view of the storage in `legacy_file`.
inline std::string tensor(const std::vector<std::int64_t>& shape, const std::vector<std::int64_t>& strides,
                          std::int64_t offset = 0) {
  const std::string id = string("storage") + global("torch", "FloatStorage") + string("0") + string("cuda:0") +
                         integer(storage_size) + "N";
  return call(global("torch._utils", "_rebuild_tensor_v2"),
              tuple(id) + "Q" + integer(offset) + integers(shape) + integers(strides) + "\x89N");
}

/// A file in the form from before PyTorch 1.6. Its one storage holds the floats 0, 1, 2 and so on.
inline std::string legacy_file(const std::string& object, bool is_little_endian = true) {
  const auto whole = [](const std::string& instructions) { return "\x80\x02" + instructions + "."; };
  std::string bytes = whole("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") + whole(integer(1001)) +
                      whole(dict(string("little_endian") + (is_little_endian ? "\x88" : "\x89"))) + whole(object) +
                      whole("]" + string("0") + "a") + detail::little_endian_bytes(storage_size, 8);
  for (int i = 0; i < storage_size; ++i)
    bytes += detail::little_endian_bytes(std::bit_cast<std::uint32_t>(static_cast<float>(i)), 4);
  return bytes;
}

}  // namespace kiln::test::weights::pickle
