#include "built_in.hpp"
#include "kiln/models/gpt2.hpp"
#include "kiln/models/llama.hpp"
#include "kiln/models/lstm.hpp"
#include "kiln/pretrained/add_architecture.hpp"

std::vector<kiln::pretrained::Registered> kiln::detail::decoder_rows() {
  using namespace models;
  return rows_of<Gpt2, Llama, Lstm>();
}
