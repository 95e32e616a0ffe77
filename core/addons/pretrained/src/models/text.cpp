#include "built_in.hpp"
#include "kiln/models.hpp"
#include "kiln/pretrained/add_architecture.hpp"

std::vector<kiln::pretrained::Registered> kiln::detail::text_rows() {
  using namespace models;
  return rows_of<Gpt2, Llama, Bert, Lstm>();
}
