// A quantized matrix NAME is stored as NAME.int8 or NAME.int4, and as NAME.scales with one bf16 for each group. Under
// names of their own, no other program takes the integers for the weights. NAME itself is an empty tensor, so that
// transformers stops at its shape, where it would draw a missing tensor at random. Version 1 of int8 lacks that.
//
// NAME.int4 is flat, with the numbers of two levels in each byte, the first in the low half. Its NAME is [0, rows,
// columns].

#include "quantized_weights.hpp"

#include <cmath>

#include "kiln/base/elements.hpp"

namespace kiln::detail {
namespace {

constexpr std::string_view scales_suffix = ".scales";
constexpr std::int64_t group = RoundingScheme::group;

std::string values_suffix(Rounding kind) { return text(".int{}", scheme_of(kind).bits); }

/// That of the matrix whose values have this name, if they are such.
std::optional<Rounding> rounding_by_suffix(std::string_view name) {
  for (const Rounding kind : {Rounding::round_to_int8, Rounding::round_to_int4}) {
    if (name.ends_with(values_suffix(kind))) return kind;
  }
  return std::nullopt;
}

/// Which scale belongs to which element of a matrix.
struct ScaleLayout {
  Shape matrix;
  std::int64_t dim;
  Shape scales = matrix.with(dim, (matrix[dim] + group - 1) / group);

  std::int64_t row_of(std::int64_t row) const { return dim == 0 ? row / group : row; }

  /// Calls `visit(element, scale)` with the flat indices of `count` elements from `first` on, and of their scales.
  void for_each(std::int64_t first, std::int64_t count, const auto& visit) const {
    for (std::int64_t i = first; i < first + count;) {
      const std::int64_t scale_row = row_of(i / matrix[1]) * scales[1];
      for (std::int64_t column = i % matrix[1]; column < matrix[1] && i < first + count; ++column)
        visit(i++, scale_row + (dim == 1 ? column / group : column));
    }
  }
};

/// `weight` has been rounded, so the greatest value of each group is 127 times its scale, and nothing is lost.
std::pair<TensorData, TensorData> encode_int8(const TensorData& weight, std::int64_t dim) {
  const ScaleLayout layout{weight.shape(), dim};
  const std::span<const float> values = weight.values<float>();
  TensorData scale_data = TensorData::full(layout.scales, 0, DType::f32);
  const std::span<float> scales = scale_data.mutable_values<float>();
  layout.for_each(0, std::ssize(values), [&](std::int64_t i, std::int64_t scale) {
    const float wanted = std::abs(values[i]) / RoundingScheme::largest;
    if (!(wanted <= scales[scale])) scales[scale] = wanted;  // also takes a NaN
  });
  TensorData byte_data = TensorData::allocate(weight.shape(), DType::u8);
  const std::span<std::uint8_t> bytes = byte_data.mutable_values<std::uint8_t>();
  layout.for_each(0, std::ssize(values), [&](std::int64_t i, std::int64_t scale) {
    const float multiple = values[i] / scales[scale];
    bytes[i] = static_cast<std::uint8_t>(std::isfinite(multiple) ? static_cast<int>(multiple) : 0);
  });
  return {byte_data, scale_data.cast(DType::bf16)};
}

/// The number of the level that is `value` at this `scale`, if there is one.
std::optional<std::uint8_t> level_number(float value, float scale) {
  const auto found =
      std::ranges::find(int4_levels, value, [&](std::int8_t level) { return static_cast<float>(level) * scale; });
  if (found == int4_levels.end()) return std::nullopt;
  return static_cast<std::uint8_t>(found - int4_levels.begin());
}

/// The same for 4 bits, where the greatest magnitude of each group is that of the lowest level or of the highest.
std::pair<TensorData, TensorData> encode_int4(const TensorData& weight, std::int64_t dim) {
  const ScaleLayout layout{weight.shape(), dim};
  const std::span<const float> values = weight.values<float>();
  std::vector<float> extremes(static_cast<std::size_t>(layout.scales.numel()));
  layout.for_each(0, std::ssize(values), [&](std::int64_t i, std::int64_t scale) {
    if (!(std::abs(values[i]) <= std::abs(extremes[scale]))) extremes[scale] = values[i];  // also takes a NaN
  });
  std::vector<float> scales;
  scales.reserve(extremes.size());
  for (const float extreme : extremes) scales.push_back(BFloat16(extreme / int4_levels.front()));
  layout.for_each(0, std::ssize(values), [&](std::int64_t i, std::int64_t scale) {
    if (!level_number(values[i], scales[scale])) scales[scale] = BFloat16(extremes[scale] / int4_levels.back());
  });
  TensorData byte_data = TensorData::full({(std::ssize(values) + 1) / 2}, 0, DType::u8);
  const std::span<std::uint8_t> bytes = byte_data.mutable_values<std::uint8_t>();
  layout.for_each(0, std::ssize(values), [&](std::int64_t i, std::int64_t scale) {
    bytes[i / 2] |= level_number(values[i], scales[scale]).value_or(0) << (i % 2 * 4);
  });
  return {byte_data, TensorData::from(scales, layout.scales).cast(DType::bf16)};
}

/// The `levels` of a matrix, as NAME.int4 has them, under the shape that its empty NAME says.
io::StoredTensor unpacked(const io::StoredTensor& packed, const Shape& placeholder) {
  require(placeholder.rank() == 3 && placeholder[0] == 0, "the empty tensor that has its shape is missing");
  const Shape shape = placeholder.from(1);
  require(packed.meta == TensorMeta{{(shape.numel() + 1) / 2}, DType::u8},
          "it is {}, but must be a byte for each two values of {}", packed.meta, shape);
  return {{shape, DType::i32}, [packed](std::int64_t first, std::int64_t count) {
            const TensorData pairs = packed.read_elements(first / 2, (first + count + 1) / 2 - first / 2);
            const std::span<const std::uint8_t> bytes = pairs.values<std::uint8_t>();
            TensorData levels = TensorData::allocate({count}, DType::i32);
            for (std::int64_t i = first % 2; std::int32_t& level : levels.mutable_values<std::int32_t>()) {
              level = std::int32_t{int4_levels[bytes[i / 2] >> (i % 2 * 4) & 0xF]};
              ++i;
            }
            return levels;
          }};
}

io::StoredTensor decoded(Rounding kind, const io::StoredTensor& levels, const io::StoredTensor& scales) {
  const Shape& shape = levels.meta.shape;
  require(shape.rank() == 2 && is_integer(levels.meta.dtype), "it is {}, but must be a matrix of int8", levels.meta);
  const ScaleLayout layout{shape, ScaleLayout{shape, 1}.scales == scales.meta.shape ? 1 : 0};
  require(scales.meta == TensorMeta{layout.scales, DType::bf16},
          "its scales are {}, but must be bf16, one for each {} values of {}", scales.meta, group, shape);
  const auto read = [levels, scales, layout](std::int64_t first, std::int64_t count) {
    TensorData result = levels.read_elements(first, count).cast(DType::f32);
    if (count == 0) return result;
    const std::int64_t start = layout.row_of(first / layout.matrix[1]) * layout.scales[1];
    const std::int64_t stop = (layout.row_of((first + count - 1) / layout.matrix[1]) + 1) * layout.scales[1];
    const std::vector<float> factors = scales.read_elements(start, stop - start).to_vector<float>();
    const std::span<float> out = result.mutable_values<float>();
    layout.for_each(first, count,
                    [&](std::int64_t i, std::int64_t scale) { out[i - first] *= factors[scale - start]; });
    return result;
  };
  return {.meta = {shape, DType::f32}, .read_elements = read, .rounding = op::RoundWeights{kind, layout.dim}};
}

}  // namespace

io::StoredTensors with_matrices_decoded(io::StoredTensors file) {
  std::vector<std::pair<std::string, Rounding>> matrices;
  for (const auto& [name, tensor] : file.tensors) {
    if (const std::optional<Rounding> kind = rounding_by_suffix(name))
      matrices.emplace_back(name.substr(0, name.rfind('.')), *kind);
  }
  for (const auto& [name, kind] : matrices) {
    const auto values = file.tensors.extract(name + values_suffix(kind));
    const auto scales = file.tensors.extract(name + std::string(scales_suffix));
    const auto placeholder = file.tensors.extract(name);
    const Shape stated = placeholder.empty() ? Shape{0} : placeholder.mapped().meta.shape;
    in_context(text("'{:.200}'", values.key()), [&] {
      require(!scales.empty(), "its scales are missing");
      require(stated.numel() == 0, "the file has the same tensor as floats too");
      const bool is_packed = kind == Rounding::round_to_int4;
      file.tensors.emplace(
          name, decoded(kind, is_packed ? unpacked(values.mapped(), stated) : values.mapped(), scales.mapped()));
    });
  }
  return file;
}

void write_weights(const std::string& path, io::StoredTensors contents, const NamedUsages& quantized,
                   const StoredNames& names) {
  for (const auto& [name, tensor] : contents.tensors)
    require(quantized.empty() || !rounding_by_suffix(name),
            "{}: beside quantized weights, a tensor cannot be called '{}'", path, name);
  const io::Format* format = quantized.empty() ? &io::weights_format : &io::int8_weights_format;
  std::set<std::string> signed_bytes;
  for (const auto& [name, usage] : quantized) {
    const auto [kind, dim] = rounding_for(usage);
    const bool is_packed = kind == Rounding::round_to_int4;
    const TensorData weight = contents.tensors.at(name).read();
    const auto [values, scales] = is_packed ? encode_int4(weight, dim) : encode_int8(weight, dim);
    for (const std::string& alias : names.contains(name) ? names.at(name) : std::vector<std::string>())
      contents.tensors.erase(alias);
    contents.tensors[name] =
        io::StoredTensor::of(TensorData::allocate(is_packed ? Shape{0} + weight.shape() : Shape{0}, DType::f32));
    contents.tensors[name + values_suffix(kind)] = io::StoredTensor::of(values);
    require(contents.tensors.emplace(name + std::string(scales_suffix), io::StoredTensor::of(scales)).second,
            "{}: beside quantized weights, a tensor cannot be called '{}{}'", path, name, scales_suffix);
    if (is_packed) format = &io::int4_weights_format;
    if (!is_packed) signed_bytes.insert(name + values_suffix(kind));
  }
  contents.metadata = labelled(std::move(contents.metadata), *format);
  write_safetensors(path, contents, signed_bytes);
}

NamedUsages usages_after_loading(const NamedMetas& model, const NamedUsages& quantized, const NamedUsages& quantizable,
                                 const io::StoredTensors& file, const std::map<std::string, std::string>& sources,
                                 const nn::LoadOptions& options) {
  const bool quantizes = options.quantize && options.quantize != nn::Quantization::none;
  const NamedUsages chosen = quantizes ? chosen_usages(quantizable, model, *options.quantize) : NamedUsages();
  NamedUsages usages;
  for (const auto& [name, source] : sources) {
    const io::StoredTensor& stored = file.tensors.at(source);
    const TensorMeta meta = options.keep_dtype ? stored.meta : model.at(name);
    if (options.quantize == nn::Quantization::none) {
      if (quantized.contains(name)) usages[name] = nn::Usage::general;
    } else if (chosen.contains(name)) {
      require_quantizable(name, meta);
      // More bits than the file has would only take memory.
      const bool has_4_bits = stored.rounding && stored.rounding->kind == Rounding::round_to_int4;
      usages[name] = has_4_bits ? nn::usage_for(*stored.rounding) : chosen.at(name);
    } else if (stored.rounding && meta.dtype == DType::f32) {
      usages[name] = nn::usage_for(*stored.rounding);
    } else if (quantized.contains(name)) {
      require_quantizable(name, meta);
    }
  }
  return usages;
}

}  // namespace kiln::detail
