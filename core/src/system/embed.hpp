#pragma once

#include <string_view>

/// Defines `std::string_view NAME()`, the bytes of the file at `path`, in the global namespace. The assembler copies
/// them in, since a literal would take the compiler a minute.
#define KILN_EMBED(NAME, path)                         \
  asm(".pushsection .rodata\n"                         \
      ".globl " #NAME "_begin, " #NAME                 \
      "_end\n"                                         \
      ".hidden " #NAME "_begin, " #NAME "_end\n" #NAME \
      "_begin:\n"                                      \
      ".incbin \"" path "\"\n" #NAME                   \
      "_end:\n"                                        \
      ".popsection");                                  \
  extern "C" const char NAME##_begin[], NAME##_end[];  \
  static std::string_view NAME() { return {NAME##_begin, NAME##_end}; }
