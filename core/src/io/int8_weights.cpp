// A quantized matrix NAME is stored as NAME.int8, and as NAME.scales with one bf16 for each group. Under names of their
// own, no other program takes the integers for the weights. From version 2 on, NAME itself is an empty tensor, so that
// transformers stops at its shape, where it would draw a missing tensor at random.

#include "int8_weights.hpp"

#include <cmath>

namespace kiln::detail {
namespace {

constexpr std::string_view values_suffix = ".int8";
constexpr std::string_view scales_suffix = ".scales";
constexpr std::int64_t group = op::RoundToInt8::group;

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
std::pair<TensorData, TensorData> encode(const TensorData& weight, std::int64_t dim) {
  const ScaleLayout layout{weight.shape(), dim};
  const std::span<const float> values = weight.values<float>();
  TensorData scale_data = TensorData::full(layout.scales, 0, DType::f32);
  const std::span<float> scales = scale_data.mutable_values<float>();
  layout.for_each(0, std::ssize(values), [&](std::int64_t i, std::int64_t scale) {
    const float wanted = std::abs(values[i]) / op::RoundToInt8::largest;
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

io::StoredTensor decoded(const io::StoredTensor& values, const io::StoredTensor& scales) {
  const Shape& shape = values.meta.shape;
  require(shape.rank() == 2 && is_integer(values.meta.dtype), "it is {}, but must be a matrix of int8", values.meta);
  const ScaleLayout layout{shape, ScaleLayout{shape, 1}.scales == scales.meta.shape ? 1 : 0};
  require(scales.meta == TensorMeta{layout.scales, DType::bf16},
          "its scales are {}, but must be bf16, one for each {} values of {}", scales.meta, group, shape);
  const auto read = [values, scales, layout](std::int64_t first, std::int64_t count) {
    TensorData result = values.read_elements(first, count).cast(DType::f32);
    if (count == 0) return result;
    const std::int64_t start = layout.row_of(first / layout.matrix[1]) * layout.scales[1];
    const std::int64_t stop = (layout.row_of((first + count - 1) / layout.matrix[1]) + 1) * layout.scales[1];
    const std::vector<float> factors = scales.read_elements(start, stop - start).to_vector<float>();
    const std::span<float> out = result.mutable_values<float>();
    layout.for_each(first, count,
                    [&](std::int64_t i, std::int64_t scale) { out[i - first] *= factors[scale - start]; });
    return result;
  };
  return {.meta = {shape, DType::f32}, .read_elements = read, .int8_dim = layout.dim};
}

}  // namespace

io::StoredTensors with_int8_decoded(io::StoredTensors file) {
  std::vector<std::string> matrices;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.ends_with(values_suffix)) matrices.push_back(name.substr(0, name.size() - values_suffix.size()));
  }
  for (const std::string& name : matrices) {
    const auto values = file.tensors.extract(name + std::string(values_suffix));
    const auto scales = file.tensors.extract(name + std::string(scales_suffix));
    in_context(text("'{:.200}'", values.key()), [&] {
      require(!scales.empty(), "its scales are missing");
      if (file.tensors.contains(name) && file.tensors.at(name).meta.shape == Shape{0}) file.tensors.erase(name);
      require(file.tensors.emplace(name, decoded(values.mapped(), scales.mapped())).second,
              "the file has the same tensor as floats too");
    });
  }
  return file;
}

void write_weights(const std::string& path, io::TensorFile contents, const NamedUsages& quantized,
                   const StoredNames& names) {
  if (quantized.empty()) return io::weights_format.write(path, std::move(contents));
  for (const auto& [name, data] : contents.tensors)
    require(!name.ends_with(values_suffix), "{}: beside quantized weights, a tensor cannot be called '{}'", path, name);
  std::set<std::string> signed_bytes;
  for (const auto& [name, usage] : quantized) {
    auto [values, scales] = encode(contents.tensors.at(name), usage == nn::Usage::int8_rows ? 1 : 0);
    for (const std::string& alias : names.contains(name) ? names.at(name) : std::vector<std::string>())
      contents.tensors.erase(alias);
    contents.tensors[name] = TensorData::allocate({0}, DType::f32);
    contents.tensors[*signed_bytes.insert(name + std::string(values_suffix)).first] = std::move(values);
    require(contents.tensors.emplace(name + std::string(scales_suffix), std::move(scales)).second,
            "{}: beside quantized weights, a tensor cannot be called '{}{}'", path, name, scales_suffix);
  }
  contents.metadata = labelled(std::move(contents.metadata), io::int8_weights_format);
  write_safetensors(path, std::move(contents), signed_bytes);
}

NamedUsages usages_after_loading(const NamedMetas& model, const NamedUsages& quantized, const NamedUsages& quantizable,
                                 const io::StoredTensors& file, const std::map<std::string, std::string>& sources,
                                 const nn::LoadOptions& options) {
  NamedUsages usages;
  for (const auto& [name, source] : sources) {
    const io::StoredTensor& stored = file.tensors.at(source);
    const TensorMeta meta = options.keep_dtype ? stored.meta : model.at(name);
    if (options.quantize == false) {
      if (quantized.contains(name)) usages[name] = nn::Usage::general;
    } else if (stored.int8_dim && meta.dtype == DType::f32) {
      usages[name] = stored.int8_dim == 1 ? nn::Usage::int8_rows : nn::Usage::int8_columns;
    } else if (quantized.contains(name)) {
      require_quantizable(name, meta);
    } else if (options.quantize && quantizable.contains(name)) {
      require_quantizable(name, meta);
      usages[name] = quantizable.at(name);
    }
  }
  return usages;
}

}  // namespace kiln::detail
