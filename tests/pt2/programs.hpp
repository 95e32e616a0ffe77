#pragma once

#include "kiln/io/torch_archive.hpp"
#include "kiln/pt2.hpp"
#include "support.hpp"

namespace kiln::test {

inline std::string program_file(const std::string& name) { return test_file("pt2/" + name + ".pt2"); }
inline StateDict recorded_for(const std::string& name) {
  return io::read_safetensors(test_file("pt2/" + name + ".safetensors")).tensors;
}

/// The records of a program, to change and write again.
class Records {
 public:
  explicit Records(const std::string& path) {
    const detail::TorchArchive archive(path, "archive_format");
    for (const std::string& name : archive.names())
      all[name] = archive.record(name)->read_text(0, archive.record(name)->size());
  }

  Records& replace(const std::string& record, const std::string& old, const std::string& fresh) {
    std::string& content = all.at(record);
    REQUIRE(content.find(old) != std::string::npos);
    content.replace(content.find(old), old.size(), fresh);
    return *this;
  }

  std::string write(const std::string& path) const {
    std::map<std::string, std::span<const std::byte>> bytes;
    for (const auto& [name, content] : all) bytes[name] = detail::bytes_of(content);
    detail::TorchArchive::write(path, bytes);
    return path;
  }

  std::map<std::string, std::string> all;
};

}  // namespace kiln::test
