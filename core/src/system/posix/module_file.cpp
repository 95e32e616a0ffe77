#include "kiln/base/module_file.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "kiln/base/error.hpp"

void* kiln::detail::module_symbol(const std::string& file, const char* symbol, std::string_view purpose,
                                  bool is_global) {
  static const char in_this_library = 0;
  Dl_info own{};
  dladdr(&in_this_library, &own);
  const std::string path = std::filesystem::path(own.dli_fname).replace_filename(file);
  require(std::filesystem::exists(path), "{} needs {}, which has not been built or installed", purpose, path);
  void* module = dlopen(path.c_str(), is_global ? RTLD_NOW | RTLD_GLOBAL : RTLD_LAZY);
  void* entry = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (entry == nullptr) fail("{} cannot be loaded: {}", purpose, dlerror());
  return entry;
}
