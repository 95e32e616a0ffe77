#pragma once

#include "kiln/io/stored_tensors.hpp"

/// The files that `torch.save` writes, usually named .pt, .pth or .bin. Link `kiln::zip`.
namespace kiln::io {

/// Opens the `state_dict` in a file, in the zip form or in the form from before PyTorch 1.6. No tensor is read yet.
///
/// The `state_dict` is the file's dictionary, or its entry "state_dict", "model_state_dict" or "model". Entries that
/// are not tensors are passed over. A prefix "module." or "_orig_mod." that all names share is dropped. Integer dtypes
/// that Kiln lacks are widened; complex, 8-bit float, quantized and sparse tensors are refused.
///
/// No code in the file is run: a pickle that names a class or function beyond those for tensors, plain containers and
/// NumPy values is refused. The pickle may have 128 MiB, 2 million objects and 100 levels of nesting. A tensor may be
/// 16 MiB larger than its storage, and all tensors together 16 MiB larger than 64 times the file.
StoredTensors open_torch_file(const std::string& path);

/// Whether the file's content, whatever its name, looks like the work of `torch.save`. False if it cannot be read.
bool is_torch_file(const std::string& path);

}  // namespace kiln::io
