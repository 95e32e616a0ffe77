#include "archive.hpp"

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

/// Calls `visit` with the place of each element in its storage.
void for_each_element(const TorchView& view, std::size_t axis, std::int64_t place, const auto& visit) {
  if (axis == view.shape.rank()) return visit(place);
  for (std::int64_t i = 0; i < view.shape[axis]; ++i)
    for_each_element(view, axis + 1, place + i * view.strides[axis], visit);
}

/// Notes which of the tensors in one record share elements. The columns of one matrix interleave, but do not.
void note_overlaps(const std::vector<const Placed*>& together, Archive& archive) {
  std::vector<const Placed*> owners;
  for (const Placed* tensor : together) {
    require(tensor->view.type.size == together[0]->view.type.size,
            "'{:.80}' and '{:.80}' share memory, but not a dtype", tensor->name, together[0]->name);
    owners.resize(std::max<std::size_t>(owners.size(), tensor->view.offset + tensor->extent));
    std::set<const Placed*> others;
    for_each_element(tensor->view, 0, tensor->view.offset, [&](std::int64_t place) {
      const Placed* other = std::exchange(owners[place], tensor);
      if (other != nullptr && other != tensor) others.insert(other);
    });
    for (const Placed* other : others) {
      StoredValue& a = archive.stored.at(other->name);
      StoredValue& b = archive.stored.at(tensor->name);
      // In PyTorch a step on one changes the other, but Kiln holds each by itself.
      require(!a.is_parameter() && !b.is_parameter(),
              "'{:.80}' and '{:.80}' are different views of the same memory; keep one parameter, and take the view in "
              "forward",
              other->name, tensor->name);
      a.overlaps = b.overlaps = true;
    }
  }
}

void note_overlaps(const std::vector<Placed>& all, Archive& archive) {
  std::map<std::string, std::vector<const Placed*>> by_record;
  for (const Placed& tensor : all) {
    if (tensor.extent > 0) by_record[tensor.record].push_back(&tensor);
  }
  for (auto& [record, together] : by_record) {
    std::ranges::stable_sort(together, {}, [](const Placed* tensor) { return tensor->view.offset; });
    const auto reaches = [](const Placed* a, const Placed* b) { return b->view.offset < a->view.offset + a->extent; };
    if (std::ranges::adjacent_find(together, reaches) != together.end()) note_overlaps(together, archive);
  }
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
      if (value.first_name != name) {
        const bool first_is_trained = archive.stored.at(value.first_name).requires_grad();
        require(first_is_trained || !value.requires_grad(), "it is tied to '{:.80}', which is frozen",
                value.first_name);
        value.is_detached = first_is_trained && !value.requires_grad();
        return;
      }
      const std::uint64_t bytes = zip.record(record)->size();
      limit.add(view, bytes);
      all.push_back({name, record, view, view.extent_in(bytes)});
    });
  }
  note_overlaps(all, archive);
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
