#include "kiln/base/describe.hpp"

#include "kiln/base/open_sizes.hpp"

namespace kiln::detail {
namespace {

std::string plain_text(const Json& value) {
  if (value.type() == Json::Type::string) return value.string();
  if (value.type() == Json::Type::object) return call_text("", value);
  if (value.type() != Json::Type::array) return value.dump();
  constexpr std::size_t most_shown = 16;
  std::string list = "[";
  for (std::size_t i = 0; i < value.items().size(); ++i) {
    if (i == most_shown) return list + ", ...]";
    list += (i > 0 ? ", " : "") + plain_text(value.items()[i]);
  }
  return list + "]";
}

}  // namespace

Json write_json(SymInt size) {
  if (!OpenSizes::Scope::adopted(size).is_open()) return size.example();
  const OpenSizes& sizes = *OpenSizes::Scope::innermost();
  return sizes.text_of(sizes.formula_of(size));
}

Json write_json(Scalar number) { return number.is_open() ? write_json(number.size()) : Json(number); }

Json write_json(const Dims& dims) {
  Json list = Json::array();
  for (std::size_t i = 0; i < dims.size(); ++i) list.push_back(write_json(dims.sym(i)));
  return list;
}

Json write_json(const Shape& shape) { return write_json(shape.dims()); }
Json write_json(const Device& device) { return to_string(device); }

Json write_json(const TensorData& data) {
  Json values = is_float(data.dtype()) ? to_json(data.to_vector<double>()) : to_json(data.to_vector<std::int64_t>());
  Json fields = Json::object({{"shape", to_json(data.shape().example())}, {"dtype", to_json(data.dtype())}});
  fields.add("values", std::move(values));
  return fields;
}

void read_json(const Json& json, SymInt& size) {
  OpenSizes* sizes = OpenSizes::Scope::innermost();
  size = sizes != nullptr && json.type() == Json::Type::string ? sizes->parse(json.string()) : SymInt(json.integer());
}

void read_json(const Json& json, Scalar& number) {
  const bool is_formula = OpenSizes::Scope::innermost() != nullptr && json.type() == Json::Type::string &&
                          json.string() != "nan" && json.string() != "inf" && json.string() != "-inf";
  number = is_formula ? Scalar(from_json<SymInt>(json)) : json.number();
}

void read_json(const Json& json, Dims& dims) {
  if (json.type() == Json::Type::number)
    dims = {json.integer()};
  else
    dims = Dims(from_json<std::vector<SymInt>>(json));
}

void read_json(const Json& json, Shape& shape) { shape = from_json<Dims>(json); }
void read_json(const Json& json, Device& device) { device = Device::parse(json.string()); }

void read_json(const Json& json, TensorData& data) {
  json.allow_keys({"shape", "dtype", "values"});
  const auto shape = from_json<Shape>(json.at("shape"));
  const auto dtype = from_json<DType>(json.at("dtype"));
  if (is_float(dtype)) {
    data = TensorData::from(from_json<std::vector<double>>(json.at("values")), shape).cast(dtype);
  } else {
    const TensorData wide = TensorData::from(from_json<std::vector<std::int64_t>>(json.at("values")), shape);
    data = wide.cast(dtype);
    require(data.cast(DType::i64) == wide, "a value does not fit in {}", dtype);
  }
}

std::string call_text(std::string_view name, const Json& fields) {
  std::string call = std::string(name) + "(";
  for (std::size_t i = 0; i < fields.keys().size(); ++i) {
    call += text("{}{}={}", i > 0 ? ", " : "", fields.keys()[i], plain_text(fields.values()[i]));
  }
  return call + ")";
}

}  // namespace kiln::detail
