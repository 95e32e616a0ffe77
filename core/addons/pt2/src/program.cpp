#include <fmt/ranges.h>

#include "compiled.hpp"

namespace kiln::pt2 {
namespace {

template <class Where>
File open_archive(const Where& where, const Operators& own) {
  detail::require(!detail::TorchArchive(where, "constants.pkl").has_landmark(), "{}", detail::torchscript_refusal);
  StateDict tensors;
  detail::pt2::Archive archive =
      detail::pt2::read_archive(detail::TorchArchive(where, detail::pt2::archive_landmark), tensors);
  return detail::pt2::compile_file(std::move(archive), tensors, own);
}

}  // namespace

File File::open(const std::string& path, const Operators& own) {
  return detail::in_context(path, [&] { return open_archive(path, own); });
}

File File::open(std::span<const std::byte> bytes, const Operators& own) {
  return detail::in_context("the program in memory", [&] { return open_archive(bytes, own); });
}

const std::vector<Port>& Program::inputs() const { return compiled_->inputs; }
const std::vector<Port>& Program::outputs() const { return compiled_->outputs; }
const std::string& Program::torch_version() const { return compiled_->torch_version; }
const std::map<std::string, std::int64_t>& Program::operator_counts() const { return compiled_->operator_counts; }
const std::set<std::string>& Program::missing_operators() const { return compiled_->missing_operators; }
const std::set<std::string>& Program::changed_buffers() const { return compiled_->changed_buffers; }
const io::Metadata& Program::metadata() const { return compiled_->archive.metadata; }
const detail::StoredNames& Program::stored_names() const { return compiled_->stored_names; }
const detail::NamedUsages& Program::usages() const { return compiled_->usages; }

bool Program::changes(const std::string& buffer, bool training) const {
  return compiled_->changed_buffers.contains(buffer) && (training || !compiled_->statistics.contains(buffer));
}

bool Program::is_frozen(const std::string& parameter) const {
  return !compiled_->archive.stored.at(parameter).requires_grad();
}

void Program::require_operators(bool (*has_aten)(std::string_view name)) const {
  constexpr std::string_view aten = "aten.";
  std::vector<std::string_view> missing;
  for (const std::string_view name : compiled_->missing_operators) {
    if (has_aten == nullptr || !name.starts_with(aten) || !has_aten(name.substr(aten.size()))) missing.push_back(name);
  }
  if (missing.empty()) return;
  const bool may_be_atens = std::ranges::any_of(missing, [&](std::string_view name) { return name.starts_with(aten); });
  detail::fail("Kiln does not implement these operators, or not with these arguments: {:.2000}{}",
               fmt::format("{}", fmt::join(missing, ", ")),
               may_be_atens ? "; the LibTorch backend runs most of ATen's" : "");
}

void Program::write(const std::string& path, const StateDict& state, const io::Metadata& metadata) const {
  detail::pt2::Archive archive = compiled_->archive;
  for (const auto& [key, value] : metadata) archive.metadata[key] = value;
  StateDict tensors = compiled_->constants;
  for (const auto& [name, value] : archive.stored) {
    if (name != value.first_name || !value.is_weight) continue;
    const auto found = state.find(name);
    detail::require(found != state.end() && found->second.shape() == held_shape(value.recorded),
                    "{}: the tensor '{:.200}' is missing, or has another shape than in the program", path, name);
    tensors[name] = found->second;
  }
  write_archive(path, archive, tensors);
}

}  // namespace kiln::pt2
