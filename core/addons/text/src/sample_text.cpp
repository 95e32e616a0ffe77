#include "kiln/text/corpus.hpp"
#include "system/embed.hpp"

KILN_EMBED(kiln_sample_text, KILN_SAMPLE_TEXT)

std::string_view kiln::text::sample_text() { return kiln_sample_text(); }
