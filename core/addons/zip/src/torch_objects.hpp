#pragma once

#include <map>

#include "kiln/io/torch_archive.hpp"
#include "pickle.hpp"

/// What the objects in a pickle from `torch.save` mean.
namespace kiln::detail {

/// A flat array in the file, which several tensors may share.
struct TorchStorage {
  std::string key;
  std::uint64_t element_size = 1;
  std::uint64_t numel = 0;

  std::uint64_t byte_count() const { return numel * element_size; }
};

/// All its elements lie within the storage.
struct TorchTensor {
  TorchStorage storage;
  TorchView view;
};

/// Throws unless `name` is a global that tensors, plain containers or NumPy values need.
void check_torch_global(const std::string& name);

/// The entries with string keys. Empty unless `object` is a `dict` or an `OrderedDict`.
std::map<std::string_view, const PickleObject*> entries_of(const PickleObject& object);

TorchStorage storage_of(const PickleObject& persistent_id);

/// The tensors of the `state_dict` that `root` is or holds.
std::map<std::string, TorchTensor> state_dict_of(const PickleObject& root);

}  // namespace kiln::detail
