#pragma once

#include "kiln/io/safetensors.hpp"
#include "kiln/nn/quantize.hpp"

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
  /// The same for a file that is open already.
  StoredTensors checked(StoredTensors file) const;
};

/// A model's parameters and buffers.
inline constexpr Format weights_format{"weights", 1};
/// The same with weights in 8 bits. `weights_format` reads these files too.
inline constexpr Format int8_weights_format{"int8_weights", 2};
/// The same with some in 4 bits.
inline constexpr Format int4_weights_format{"int4_weights", 1};
/// An optimizer's state.
inline constexpr Format optimizer_format{"optimizer", 2};
/// A training checkpoint.
inline constexpr Format checkpoint_format{"checkpoint", 3};

}  // namespace io

namespace detail {
template <class T>
concept HasOwnState = requires(T& optimizer) { optimizer.load_state_dict(optimizer.state_dict()); };

NamedMetas metas_in(const io::StoredTensors& file);

/// Writes a weights file, in which the tensors in `quantized` are stored so, and have only their first name.
void write_weights(const std::string& path, io::StoredTensors contents, const NamedUsages& quantized = {},
                   const StoredNames& names = {});
/// Opens a weights file. Unless it is to be or has been quantized, its tensors are read at once.
io::StoredTensors open_weights(const std::string& path, bool quantizes);
/// The parameters that loading quantizes or turns back into floats. Of the model's, `quantized` are so now, and
/// `quantizable` are those that `quantize` takes. `sources` is from `match_state`.
NamedUsages usages_after_loading(const NamedMetas& model, const NamedUsages& quantized, const NamedUsages& quantizable,
                                 const io::StoredTensors& file, const std::map<std::string, std::string>& sources,
                                 const nn::LoadOptions& options);

/// `nn::state_dict`, with each tensor left on its backend until it is read.
template <class Model>
io::StoredTensors stored_tensors_of(const Model& model, io::Metadata metadata = {}) {
  std::map<std::string, io::StoredTensor> tensors;
  nn::walk(model, [&](const std::string& name, const nn::Stored auto& field) {
    const auto& tensor = field.get();
    const bool is_new = tensors
                            .emplace(name, io::StoredTensor::made_by({tensor.shape(), tensor.dtype()},
                                                                     [tensor] { return tensor.data(); }))
                            .second;
    require(is_new, "the model has two tensors called '{}'", std::string_view(name));
  });
  return {under_stored_names(std::move(tensors), stored_names_of(model)), std::move(metadata)};
}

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

/// The same for a matrix that gets this `usage`. If that rounds its rows, only a few are ever held as f32.
template <class B>
Primitive<B> upload_matrix(const io::StoredTensor& stored, nn::Usage usage, DType dtype, Device device) {
  // Whole panels of any backend's kernels.
  constexpr std::int64_t rows_at_once = 2048;
  const Shape& shape = stored.meta.shape;
  if (!is_quantized(usage) || rounding_for(usage).dim != 1 || shape[0] <= rows_at_once)
    return upload<B>(stored, dtype, device);
  std::vector<Primitive<B>> pieces;
  for (std::int64_t first = 0; first < shape[0]; first += rows_at_once) {
    const Shape piece = shape.with(0, std::min(rows_at_once, shape[0] - first));
    const TensorData rows = stored.read_elements(first * shape[1], piece.numel()).cast(dtype).reshape(piece);
    pieces.push_back(apply_checked<B>(rounding_for(usage), Primitive<B>(Value<B>::from(rows, device))));
  }
  return apply<B>(op::Concat{0}, std::move(pieces));
}

}  // namespace detail

/// Writes a model or an optimizer as safetensors, atomically. PyTorch loads a model's file with `strict=True`,
/// unless it is quantized.
template <class T>
void save(const T& source, const std::string& path, io::Metadata metadata = {}) {
  if constexpr (detail::HasOwnState<T>)
    io::optimizer_format.write(path, {source.state_dict(), std::move(metadata)});
  else
    detail::write_weights(path, detail::stored_tensors_of(source, std::move(metadata)),
                          detail::quantized_weights(source), detail::stored_names_of(source));
}

/// Loads an open file into a model, one tensor at a time. With `nn::without_initial_values`, that takes little more
/// memory than the weights. Names and shapes are checked before the model is changed.
template <class Model>
void load(Model& model, const io::StoredTensors& file, const nn::LoadOptions& options = {}) {
  const detail::NamedMetas metas = detail::metas_in_model(model);
  const auto sources = detail::match_state(metas, detail::metas_in(file), options, detail::stored_names_of(model));
  const detail::NamedUsages usages = detail::usages_after_loading(
      metas, detail::quantized_weights(model), detail::quantizable_weights(model), file, sources, options);
  nn::walk(model, [&]<nn::Stored Field>(const std::string& name, Field& field) {
    if (!sources.contains(name)) return;
    using Held = std::remove_cvref_t<decltype(field.get())>;
    const io::StoredTensor& stored = file.tensors.at(sources.at(name));
    const TensorMeta old = field.get().meta();
    const DType dtype = options.keep_dtype ? stored.meta.dtype : old.dtype;
    using B = typename Held::Backend;
    if constexpr (detail::MatrixParameter<Field>) {
      if (usages.contains(name))
        return void(
            field = Field(Held(detail::upload_matrix<B>(stored, usages.at(name), dtype, old.device)), usages.at(name)));
    }
    field.set(Held(detail::upload<B>(stored, dtype, old.device)));
  });
}

/// Loads a safetensors file into a model or an optimizer, and returns its metadata. On an error, `target` is unchanged,
/// unless reading fails halfway through quantized weights, which are never all held as f32.
template <class T>
io::Metadata load(T& target, const std::string& path, const nn::LoadOptions& options = {}) {
  if constexpr (detail::HasOwnState<T>) {
    io::TensorFile file = io::optimizer_format.read(path);
    detail::in_context(path, [&] { target.load_state_dict(file.tensors); });
    return std::move(file.metadata);
  } else {
    const bool quantizes =
        options.quantize ? options.quantize != nn::Quantization::none : !detail::quantized_weights(target).empty();
    io::StoredTensors file = detail::open_weights(path, quantizes);
    detail::in_context(path, [&] { load(target, file, options); });
    return std::move(file.metadata);
  }
}

}  // namespace kiln
