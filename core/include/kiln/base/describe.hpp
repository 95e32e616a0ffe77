#pragma once

#include <boost/pfr/core.hpp>
#include <boost/pfr/core_name.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kiln/base/json.hpp"
#include "kiln/base/tensor_data.hpp"

/// Equality, hash, text and JSON for ops and options, all derived from their fields.
namespace kiln {

/// An op or an options struct: an aggregate with a `name` and a `gradient`, or with a `type_name`.
template <class T>
concept Described = std::is_aggregate_v<T> && (requires { T::type_name; } || requires {
                      T::name;
                      T::gradient;
                    });

/// An op, an options struct or one of their fields as JSON. A struct becomes an object with a key for each field.
template <class T>
Json to_json(const T& value);

/// The inverse of `to_json`. Missing fields keep their defaults; an unknown one is an error.
template <class T>
T from_json(const Json& json);

namespace detail {

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Argument>
inline constexpr bool is_a<Template<Argument...>, Template> = true;

template <class T, class... Choice>
inline constexpr bool is_one_of = (std::is_same_v<T, Choice> || ...);

template <class T>
using FieldIndices = std::make_index_sequence<boost::pfr::tuple_size_v<T>>;

/// Calls `visit(name, field)` on each field of an aggregate.
template <class T, class Visit>
void for_each_field(T& object, const Visit& visit) {
  using Plain = std::remove_const_t<T>;
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    (visit(boost::pfr::get_name<I, Plain>(), boost::pfr::get<I>(object)), ...);
  }(FieldIndices<Plain>{});
}

/// An op whose only field is `options` is serialized as that field alone.
template <class T>
concept WrapsOptions = requires(T op) { op.options; } && boost::pfr::tuple_size_v<T> == 1;

/// A serial number that identifies where a value was created. Equality, hash, text and JSON ignore it.
struct Origin {
  std::uint64_t serial = 0;

  bool operator==(const Origin&) const { return true; }
};

// While a graph is written or read, an open size is the text of its formula.
Json write_json(SymInt size);
Json write_json(Scalar number);
Json write_json(const Dims& dims);
Json write_json(const Shape& shape);
Json write_json(const Device& device);
Json write_json(const TensorData& data);
void read_json(const Json& json, SymInt& size);
void read_json(const Json& json, Scalar& number);
void read_json(const Json& json, Dims& dims);
void read_json(const Json& json, Shape& shape);
void read_json(const Json& json, Device& device);
void read_json(const Json& json, TensorData& data);

/// `name(key=value, ...)`.
std::string call_text(std::string_view name, const Json& fields);

template <class T>
T fields_from_json(const Json& json) {
  T value{};
  std::vector<std::string_view> known;
  for_each_field(value, [&]<class Field>(std::string_view name, Field& field) {
    if constexpr (!std::same_as<Field, Origin>) {
      known.push_back(name);
      const Json* given = json.find(name);
      if (given != nullptr) field = in_context(name, [&] { return from_json<Field>(*given); });
    }
  });
  json.allow_keys(known);
  // A pool's stride defaults to its kernel size, which had not been read when `value` was initialized.
  if constexpr (requires { value.stride = value.kernel_size, value.ceil_mode; }) {
    if (json.find("stride") == nullptr) value.stride = value.kernel_size;
  }
  return value;
}

}  // namespace detail

template <class T>
Json to_json(const T& value) {
  if constexpr (NamedEnum<T>) {
    return to_string(value);
  } else if constexpr (detail::is_a<T, std::optional>) {
    return value ? to_json(*value) : Json();
  } else if constexpr (detail::is_a<T, std::vector>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(to_json(item));
    return list;
  } else if constexpr (Described<T>) {
    if constexpr (detail::WrapsOptions<T>) {
      return to_json(value.options);
    } else {
      Json fields = Json::object();
      detail::for_each_field(value, [&]<class Field>(std::string_view name, const Field& field) {
        if constexpr (!std::same_as<Field, detail::Origin>) fields.add(name, to_json(field));
      });
      return fields;
    }
  } else if constexpr (std::is_convertible_v<T, Json> && !std::is_same_v<T, Scalar>) {
    return value;
  } else {
    using detail::write_json;
    return write_json(value);
  }
}

template <class T>
T from_json(const Json& json) {
  if constexpr (NamedEnum<T>) {
    return parse_enum<T>(json.string());
  } else if constexpr (detail::is_a<T, std::optional>) {
    return json.type() == Json::Type::null ? T() : T(from_json<typename T::value_type>(json));
  } else if constexpr (detail::is_a<T, std::vector>) {
    T list;
    for (const Json& item : json.items()) list.push_back(from_json<typename T::value_type>(item));
    return list;
  } else if constexpr (Described<T>) {
    if constexpr (detail::WrapsOptions<T>)
      return T{from_json<decltype(T::options)>(json)};
    else
      return detail::fields_from_json<T>(json);
  } else if constexpr (std::is_same_v<T, bool>) {
    return json.boolean();
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(json.integer());
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(json.real());
  } else if constexpr (std::is_same_v<T, std::string>) {
    return json.string();
  } else {
    using detail::read_json;
    T value;
    read_json(json, value);
    return value;
  }
}

template <Described T>
bool operator==(const T& a, const T& b) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return (true && ... && (boost::pfr::get<I>(a) == boost::pfr::get<I>(b)));
  }(detail::FieldIndices<T>{});
}

/// An op or options struct as `name(field=value, ...)`.
template <Described T>
std::string to_string(const T& value) {
  if constexpr (requires { T::type_name; })
    return detail::call_text(T::type_name, to_json(value));
  else
    return detail::call_text(T::name, to_json(value));
}

}  // namespace kiln

template <kiln::Described T>
struct std::hash<T> {
  std::size_t operator()(const T& value) const { return kiln::to_json(value).hash(); }
};

template <kiln::Described T>
struct fmt::formatter<T> : kiln::detail::TextFormatter {
  static std::string text_of(const T& value) { return kiln::to_string(value); }
  fmt::appender format(const T& value, fmt::format_context& context) const {
    return write(kiln::to_string(value), context);
  }
};
