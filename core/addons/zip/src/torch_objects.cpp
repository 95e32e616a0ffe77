#include "torch_objects.hpp"

#include "kiln/base/text.hpp"

namespace kiln::detail {
namespace {

using ObjectKind = PickleObject::Kind;

constexpr std::size_t longest_key = 1024;
constexpr char unsupported_kind = '?';

struct TorchDType {
  std::string_view name;
  std::string_view storage_class;  ///< Newer dtypes have none; their tensors view untyped bytes.
  StoredType type;
};

/// Unsupported dtypes are listed so that such tensors can be passed over outside the state_dict.
constexpr auto torch_dtypes = std::to_array<TorchDType>({
    {"torch.float32", "torch.FloatStorage", {'f', 4}},
    {"torch.float64", "torch.DoubleStorage", {'f', 8}},
    {"torch.float16", "torch.HalfStorage", {'f', 2}},
    {"torch.bfloat16", "torch.BFloat16Storage", {'B', 2}},
    {"torch.int64", "torch.LongStorage", {'i', 8}},
    {"torch.int32", "torch.IntStorage", {'i', 4}},
    {"torch.int16", "torch.ShortStorage", {'i', 2}},
    {"torch.int8", "torch.CharStorage", {'i', 1}},
    {"torch.uint8", "torch.ByteStorage", {'u', 1}},
    {"torch.uint8", "torch.storage.UntypedStorage", {'u', 1}},
    {"torch.uint16", "", {'u', 2}},
    {"torch.uint32", "", {'u', 4}},
    {"torch.uint64", "", {'u', 8}},
    {"torch.bool", "torch.BoolStorage", {'b', 1}},
    {"torch.complex64", "torch.ComplexFloatStorage", {unsupported_kind, 8}},
    {"torch.complex128", "torch.ComplexDoubleStorage", {unsupported_kind, 16}},
    {"torch.float8_e4m3fn", "", {unsupported_kind, 1}},
    {"torch.float8_e5m2", "", {unsupported_kind, 1}},
});

constexpr std::string_view rebuild_tensor_v1 = "torch._utils._rebuild_tensor";
constexpr std::string_view rebuild_tensor_v2 = "torch._utils._rebuild_tensor_v2";
constexpr std::string_view rebuild_tensor_v3 = "torch._utils._rebuild_tensor_v3";
constexpr std::string_view rebuild_parameter = "torch._utils._rebuild_parameter";
constexpr std::string_view rebuild_parameter_with_state = "torch._utils._rebuild_parameter_with_state";
constexpr std::string_view rebuild_from_type = "torch._tensor._rebuild_from_type_v2";
/// A pickle may call the class itself, with the arguments of `rebuild_parameter`.
constexpr std::string_view parameter_class = "torch.nn.parameter.Parameter";
constexpr std::string_view ordered_dict = "collections.OrderedDict";

constexpr std::array tensor_functions{
    rebuild_tensor_v1, rebuild_tensor_v2, rebuild_tensor_v3, rebuild_parameter, rebuild_parameter_with_state,
    rebuild_from_type, parameter_class};

/// What checkpoints hold beside tensors.
constexpr auto plain_globals = std::to_array<std::string_view>({
    ordered_dict,
    "collections.Counter",
    "collections.defaultdict",
    "torch.Tensor",
    "torch.Size",
    "torch.device",
    "torch.torch_version.TorchVersion",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray._reconstruct",
    "numpy.core.numeric._frombuffer",
    "numpy._core.numeric._frombuffer",
    "_codecs.encode",
    "argparse.Namespace",
});

/// Protocol 2 uses Python 2's names: `long`, `xrange`, and `__builtin__` for the module `builtins`.
constexpr auto plain_builtins = std::to_array<std::string_view>(
    {"bytearray", "bytes", "complex", "dict", "float", "frozenset", "int", "list", "long", "range", "set", "xrange"});

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool is_plain(std::string_view name) {
  const std::string_view module = name.substr(0, name.find('.'));
  if (module == "builtins" || module == "__builtin__") return is_among(plain_builtins, name.substr(module.size() + 1));
  return is_among(plain_globals, name);
}

const TorchDType* find_dtype(std::string_view name) {
  const auto* found = std::ranges::find_if(
      torch_dtypes, [&](const TorchDType& dtype) { return dtype.name == name || dtype.storage_class == name; });
  return found != torch_dtypes.end() ? found : nullptr;
}

void require_well_formed(bool holds) { require(holds, "the description of a tensor is damaged"); }

const TorchDType& dtype_named_by(const PickleObject& global) {
  const TorchDType* dtype = global.kind == ObjectKind::global ? find_dtype(global.text) : nullptr;
  if (dtype == nullptr) fail("the description of a tensor is damaged: it names no dtype");
  return *dtype;
}

const PickleObject& element(const PickleObject& sequence, std::size_t index) {
  require_well_formed((sequence.kind == ObjectKind::tuple || sequence.kind == ObjectKind::list) &&
                      index < sequence.items.size());
  return *sequence.items[index];
}

std::int64_t natural_number(const PickleObject& object) {
  require_well_formed(object.kind == ObjectKind::integer);
  require(object.integer >= 0, "a size, stride or offset is {}, but none may be negative", object.integer);
  return object.integer;
}

Dims natural_numbers(const PickleObject& object) {
  const PickleObject& tuple =
      object.kind == ObjectKind::call && object.text == "torch.Size" ? element(*object.arguments, 0) : object;
  require_well_formed(tuple.kind == ObjectKind::tuple);
  Dims numbers;
  for (const PickleObject* item : tuple.items) numbers.push_back(natural_number(*item));
  return numbers;
}

bool is_tensor(const PickleObject& object) {
  return object.kind == ObjectKind::call && is_among(tensor_functions, object.text);
}

/// Sets the extent, once it is sure that the view stays within its storage.
/// The arguments are (storage, offset, sizes, strides), then from v2 on (requires_grad, hooks), then in v3 the dtype,
/// and last an optional dictionary of flags.
TorchTensor rebuild_tensor(std::string_view function, const PickleObject& arguments) {
  require_well_formed(function == rebuild_tensor_v1 || function == rebuild_tensor_v2 || function == rebuild_tensor_v3);
  const PickleObject& id = element(arguments, 0);
  TorchStorage storage = storage_of(id);
  // Before PyTorch 0.4.1, a storage could be a view of another.
  require(id.arguments->items.size() < 6 || element(*id.arguments, 5).kind == ObjectKind::none,
          "its storage is a view of another, which is not supported; load and save the file with a newer PyTorch");
  const bool has_dtype = function == rebuild_tensor_v3;
  const TorchDType& dtype = dtype_named_by(has_dtype ? element(arguments, 6) : element(*id.arguments, 1));
  require(dtype.type.kind != unsupported_kind, "its dtype {} is not supported", dtype.name);
  if (const std::size_t flags = has_dtype ? 7 : 6; flags < arguments.items.size()) {
    require(element(arguments, flags).items.empty(),
            "it is a negated or conjugated view, which is not supported; save its clone() instead");
  }
  TorchTensor tensor{.storage = std::move(storage),
                     .view = {.type = dtype.type,
                              .shape = natural_numbers(element(arguments, 2)),
                              .strides = natural_numbers(element(arguments, 3)),
                              .offset = natural_number(element(arguments, 1))}};
  require_well_formed(tensor.view.strides.size() == tensor.view.shape.rank());
  tensor.view.extent_in(tensor.storage.byte_count());
  return tensor;
}

TorchTensor tensor_of(const PickleObject& object) {
  const bool is_parameter =
      object.text == rebuild_parameter || object.text == rebuild_parameter_with_state || object.text == parameter_class;
  const PickleObject& data = is_parameter ? element(*object.arguments, 0) : object;
  // A tensor's `__setstate__` could replace its data.
  require_well_formed(is_tensor(data) && !data.has_state && !object.has_state);
  if (data.text != rebuild_from_type) return rebuild_tensor(data.text, *data.arguments);
  // A tensor with Python attributes: (function, class, the function's arguments, attributes).
  return rebuild_tensor(element(*data.arguments, 0).text, element(*data.arguments, 2));
}

bool has_tensors(const PickleObject& object) {
  return std::ranges::any_of(entries_of(object), [](const auto& entry) { return is_tensor(*entry.second); });
}

std::map<std::string_view, const PickleObject*> state_dict_entries(const PickleObject& root) {
  auto entries = entries_of(root);
  for (const std::string_view key : {"state_dict", "model_state_dict", "model"}) {
    if (const auto found = entries.find(key); found != entries.end() && has_tensors(*found->second))
      return entries_of(*found->second);
  }
  if (has_tensors(root)) return entries;
  require(!is_tensor(root), "it holds a single tensor, not a state_dict");
  std::string keys;
  for (const auto& entry : entries) {
    if (keys.size() < 200)
      keys += text("{} '{:.40}'", keys.empty() ? "; its keys include" : ",", printable(entry.first));
  }
  fail("it holds no state_dict, either bare or under 'state_dict', 'model_state_dict' or 'model'{}", keys);
}

/// The length of what `DistributedDataParallel` and `torch.compile` put before every name, in any order.
std::size_t wrapper_prefix_length(const std::map<std::string_view, const PickleObject*>& sorted) {
  const std::string_view first = sorted.begin()->first;
  const std::string_view last = sorted.rbegin()->first;
  for (std::size_t length = 0;;) {
    const std::string_view prefix = first.substr(length).starts_with("module.") ? "module." : "_orig_mod.";
    if (!first.substr(length).starts_with(prefix) || !last.substr(length).starts_with(prefix)) return length;
    length += prefix.size();
  }
}

}  // namespace

void check_torch_global(const std::string& name) {
  if (is_among(tensor_functions, name) || is_plain(name) || find_dtype(name) != nullptr) return;
  require(!name.starts_with("torch._utils._rebuild_"),
          "it needs {}, but only dense tensors that are not quantized are supported", printable(name));
  fail(
      "its pickle refers to {}, and Kiln runs no code from a file. Save only tensors and plain values: for a whole "
      "model, save model.state_dict()",
      printable(name));
}

std::map<std::string_view, const PickleObject*> entries_of(const PickleObject& object) {
  std::map<std::string_view, const PickleObject*> entries;
  const auto set = [&](const PickleObject& key, const PickleObject& value) {
    if (key.kind != ObjectKind::string) return;
    require(key.text.size() <= longest_key, "a key is longer than the limit of {} bytes", longest_key);
    entries[key.text] = &value;
  };
  const bool is_ordered = object.kind == ObjectKind::call && object.text == ordered_dict;
  // Python 2 gave an OrderedDict its entries as a list of pairs.
  if (is_ordered && !object.arguments->items.empty()) {
    for (const PickleObject* pair : element(*object.arguments, 0).items) set(element(*pair, 0), element(*pair, 1));
  }
  if (is_ordered || object.kind == ObjectKind::dict) {
    for (std::size_t i = 0; i < object.items.size(); i += 2) set(*object.items[i], *object.items[i + 1]);
  }
  return entries;
}

/// The id is ("storage", class, key, device, number of elements).
TorchStorage storage_of(const PickleObject& persistent_id) {
  require_well_formed(persistent_id.kind == ObjectKind::persistent_id);
  const PickleObject& id = *persistent_id.arguments;
  const PickleObject& key = element(id, 2);
  require_well_formed(element(id, 0).text == "storage" && key.kind == ObjectKind::string && key.text.size() <= 64);
  const std::int64_t numel = natural_number(element(id, 4));
  require(numel < std::int64_t{1} << 58, "a storage of {} elements is too large", numel);
  return {.key = key.text,
          .element_size = dtype_named_by(element(id, 1)).type.size,
          .numel = static_cast<std::uint64_t>(numel)};
}

std::map<std::string, TorchTensor> state_dict_of(const PickleObject& root) {
  auto entries = state_dict_entries(root);
  std::erase_if(entries, [](const auto& entry) { return !is_tensor(*entry.second); });
  const std::size_t prefix_length = wrapper_prefix_length(entries);
  std::map<std::string, TorchTensor> tensors;
  for (const auto& entry : entries) {
    tensors.emplace(entry.first.substr(prefix_length),
                    in_context(printable(entry.first), [&] { return tensor_of(*entry.second); }));
  }
  return tensors;
}

}  // namespace kiln::detail
