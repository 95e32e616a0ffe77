#include "archive.hpp"
#include "views.hpp"

namespace kiln::detail::pt2 {
namespace {

constexpr std::int64_t schema_version = 8;

std::string text_in(const TorchArchive& zip, const std::string& name) {
  const auto record = zip.record(name);
  return record->read_text(0, record->size());
}

Json json_in(const TorchArchive& zip, const std::string& name) {
  constexpr std::uint64_t longest = 256 << 20;
  // Each branch or loop within another is 7 levels deeper.
  constexpr std::size_t deepest = 100;
  require(zip.record(name)->size() <= longest, "{} is longer than the limit of {} bytes", name, longest);
  return in_context(name, [&] { return Json::parse(text_in(zip, name), deepest); });
}

void require_exported_program(const TorchArchive& zip) {
  require(zip.is_whole(), "it is cut short, or is no zip archive as torch.export.save writes one");
  require(zip.has_landmark() && text_in(zip, std::string(archive_landmark)) == "pt2",
          "it is no program from torch.export.save; one from before PyTorch 2.9 must be exported again");
  require(zip.has(RecordNames::model),
          "it has no {}; a package of AOTInductor holds only compiled code, so save the "
          "program with torch.export.save",
          RecordNames::model);
  zip.require_little_endian();
}

/// Where a tensor lies.
struct Placed {
  std::string name;
  std::string record;
  TorchView view;
  std::int64_t extent;
  bool is_dense_parameter;
};

TorchView view_of(const Recorded& tensor) {
  const SymInt parts = tensor.type->is_complex ? 2 : 1;
  TorchView view{
      tensor.type->stored, held_shape(tensor), {}, combine_sizes(SizeOp::multiply, tensor.offset.example, parts)};
  for (const Size& stride : tensor.strides)
    view.strides.push_back(combine_sizes(SizeOp::multiply, stride.example, parts));
  if (tensor.type->is_complex) view.strides.push_back(1);
  return view;
}

/// The names of the weights and constants, in the order of the signature, which is that of `named_parameters()`.
std::vector<std::string> names_in_order(const Archive& archive) {
  std::vector<std::string> all;
  std::set<std::string> seen;
  const auto add = [&](const std::string& name) {
    if (archive.stored.contains(name) && seen.insert(name).second) all.push_back(name);
  };
  for (const Json& spec : archive.model.at("graph_module").at("signature").at("input_specs").items()) {
    const auto [kind, value] = choice_in(spec);
    if (const Json* name = value.find(text("{}_name", kind))) add(name->string());
  }
  for (const auto& [name, value] : archive.stored) add(name);
  return all;
}

/// Training would part them, where PyTorch changes both with each.
void require_apart(std::vector<Placed> all) {
  std::erase_if(all, [](const Placed& each) { return !each.is_dense_parameter || each.extent == 0; });
  std::ranges::sort(all, {}, [](const Placed& each) { return std::tie(each.record, each.view.offset); });
  const auto overlap = std::ranges::adjacent_find(all, [](const Placed& a, const Placed& b) {
    return a.record == b.record && b.view.offset < a.view.offset + a.extent;
  });
  if (overlap == all.end()) return;
  fail(
      "the parameters '{:.80}' and '{:.80}' are different views of the same memory; keep one parameter, and take the "
      "view in forward",
      overlap[0].name, overlap[1].name);
}

/// Finds the ties, and checks all sizes against the file.
std::vector<Placed> place_tensors(const TorchArchive& zip, Archive& archive) {
  std::vector<Placed> all;
  std::map<std::string, std::string> first_names;
  TorchSizeLimit limit(zip.size());
  for (const std::string& name : names_in_order(archive)) {
    in_context(text("'{:.80}'", name), [&] {
      StoredValue& value = archive.stored.at(name);
      const std::string record = RecordNames::folder(value.is_weight) + value.entry.at("path_name").string();
      const TorchView view = view_of(value.recorded);
      const std::string place =
          text("{} {} {} {} {}", record, value.recorded.type->name, view.shape, view.strides, view.offset);
      value.first_name = view.shape.numel() > 0 ? first_names.emplace(place, name).first->second : name;
      if (value.first_name != name) return;
      const std::uint64_t bytes = zip.record(record)->size();
      limit.add(view, bytes);
      all.push_back({name, record, view, view.extent_in(bytes),
                     value.entry.at("is_param").boolean() && dense_order_of(value.recorded)});
    });
  }
  require_apart(all);
  return all;
}

void read_config(const TorchArchive& zip, bool of_weights, Archive& archive) {
  require(zip.has(RecordNames::config(of_weights)), "it has no {}; one from before PyTorch 2.9 must be exported again",
          RecordNames::config(of_weights));
  const Json config = json_in(zip, RecordNames::config(of_weights)).at("config");
  for (std::size_t i = 0; i < config.keys().size(); ++i) {
    const std::string& name = config.keys()[i];
    const Json& entry = config.values()[i];
    require(!entry.at("use_pickle").boolean(),
            "'{:.80}' is a pickled object, such as a subclass of Tensor, which Kiln does not open", name);
    archive.stored[name] = {of_weights, entry, read_tensor_meta(entry.at("tensor_meta")), name};
  }
}

io::Metadata read_metadata(const Json& json) {
  const std::int64_t version = json.at("version").integer();
  require(version == RecordNames::metadata_version, "{} has version {}, but this Kiln reads {}", RecordNames::metadata,
          version, RecordNames::metadata_version);
  io::Metadata all;
  const Json& entries = json.at("metadata");
  for (std::size_t i = 0; i < entries.keys().size(); ++i) all[entries.keys()[i]] = entries.values()[i].string();
  return all;
}

}  // namespace

Shape held_shape(const Recorded& tensor) {
  Dims sizes;
  for (const Size& size : tensor.sizes) sizes.push_back(size.example);
  return tensor.type->is_complex ? sizes + Dims{2} : sizes;
}

Archive read_archive(const TorchArchive& zip, StateDict& tensors) {
  require_exported_program(zip);
  Archive archive{json_in(zip, RecordNames::model)};
  const std::int64_t version = archive.model.at("schema_version").at("major").integer();
  require(version == schema_version, "its schema has the major version {}, but this Kiln reads {}", version,
          schema_version);
  read_config(zip, true, archive);
  read_config(zip, false, archive);
  for (const Placed& placed : place_tensors(zip, archive))
    tensors[placed.name] = placed.view.read(zip.record(placed.record)).sealed();

  std::uint64_t kept = 0;
  for (const std::string& name : zip.names()) {
    if (name == RecordNames::metadata) {
      archive.metadata = read_metadata(json_in(zip, name));
    } else if (name != RecordNames::model && !name.starts_with(RecordNames::folder(true)) &&
               !name.starts_with(RecordNames::folder(false))) {
      kept += zip.record(name)->size();
      require(kept <= zip.size(), "the archive is damaged: its records overlap");
      archive.others[name] = text_in(zip, name);
    }
  }
  return archive;
}

}  // namespace kiln::detail::pt2
