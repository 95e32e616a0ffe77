#include "kiln/text/corpus.hpp"

// The assembler copies the file in, which is far quicker to compile than a literal.
asm(R"(
.pushsection .rodata
.globl kiln_sample_text_begin, kiln_sample_text_end
.hidden kiln_sample_text_begin, kiln_sample_text_end
kiln_sample_text_begin:
.incbin ")" KILN_SAMPLE_TEXT R"("
kiln_sample_text_end:
.popsection
)");

extern "C" const char kiln_sample_text_begin[], kiln_sample_text_end[];

std::string_view kiln::text::sample_text() { return {kiln_sample_text_begin, kiln_sample_text_end}; }
