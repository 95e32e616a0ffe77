#pragma once

#include "kiln/io/safetensors.hpp"
#include "kiln/nn/module.hpp"

namespace kiln {

namespace io {

/// One of the kinds of safetensors file that Kiln writes. Its metadata has the name and the version.
struct Format {
  std::string_view name;  ///< What the file holds, such as "weights".
  std::int64_t version;   ///< The version that is written, and the newest that is read.

  /// Writes `contents` atomically, with the format's name and version in the metadata.
  void write(const std::string& path, TensorFile contents) const;
  /// Throws on another of Kiln's formats, or on a newer version. A file that Kiln did not write is accepted.
  TensorFile read(const std::string& path) const;
  /// The same without reading the tensors yet.
  StoredTensors open(const std::string& path) const;
};

/// A model's parameters and buffers.
inline constexpr Format weights_format{"weights", 1};
/// An optimizer's state.
inline constexpr Format optimizer_format{"optimizer", 2};
/// A training checkpoint.
inline constexpr Format checkpoint_format{"checkpoint", 2};

}  // namespace io

namespace detail {
template <class T>
concept HasOwnState = requires(T& optimizer) { optimizer.load_state_dict(optimizer.state_dict()); };

NamedMetas metas_in(const io::StoredTensors& file);

/// Reads `stored` onto the backend. A large tensor comes in pieces, so that it is never in memory twice.
template <class B>
Primitive<B> upload(const io::StoredTensor& stored, DType dtype, Device device) {
  constexpr std::int64_t piece = 1 << 18;
  const std::int64_t count = stored.meta.shape.numel();
  const auto read = [&](std::int64_t first) {
    return Value<B>::from(stored.read_elements(first, std::min(piece, count - first)).cast(dtype), device);
  };
  if (count <= piece) return read(0).reshape(stored.meta.shape);
  Value<B> flat = Value<B>::full({{count}, dtype, device}, 0);
  for (std::int64_t first = 0; first < count; first += piece)
    flat = apply<B>(op::SliceAssign{{0, first, first + piece}}, std::move(flat), read(first));
  return std::move(flat).reshape(stored.meta.shape);
}

}  // namespace detail

/// Writes a model or an optimizer as safetensors, atomically. PyTorch loads a model's file with `strict=True`.
template <class T>
void save(const T& source, const std::string& path, io::Metadata metadata = {}) {
  if constexpr (detail::HasOwnState<T>)
    io::optimizer_format.write(path, {source.state_dict(), std::move(metadata)});
  else
    io::weights_format.write(path, {nn::state_dict(source), std::move(metadata)});
}

/// Loads an open file into a model, one tensor at a time. With `nn::without_initial_values`, that takes little more
/// memory than the weights. Names and shapes are checked before the model is changed.
template <class Model>
void load(Model& model, const io::StoredTensors& file, const nn::LoadOptions& options = {}) {
  const auto sources = detail::match_state(detail::metas_in_model(model), detail::metas_in(file), options);
  nn::walk(model, [&](const std::string& name, nn::Stored auto& field) {
    if (!sources.contains(name)) return;
    using Held = std::remove_cvref_t<decltype(field.get())>;
    const io::StoredTensor& stored = file.tensors.at(sources.at(name));
    const TensorMeta old = field.get().meta();
    field.set(Held(detail::upload<typename Held::Backend>(stored, options.keep_dtype ? stored.meta.dtype : old.dtype,
                                                          old.device)));
  });
}

/// Loads a safetensors file into a model or an optimizer, and returns its metadata. On an error, `target` is unchanged.
template <class T>
io::Metadata load(T& target, const std::string& path, const nn::LoadOptions& options = {}) {
  io::TensorFile file = (detail::HasOwnState<T> ? io::optimizer_format : io::weights_format).read(path);
  detail::in_context(path, [&] {
    if constexpr (detail::HasOwnState<T>)
      target.load_state_dict(file.tensors);
    else
      nn::load_state_dict(target, file.tensors, options);
  });
  return std::move(file.metadata);
}

}  // namespace kiln
