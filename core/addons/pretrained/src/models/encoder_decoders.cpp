#include "built_in.hpp"
#include "kiln/models/bart.hpp"
#include "kiln/models/t5.hpp"
#include "kiln/models/whisper.hpp"
#include "kiln/pretrained/add_architecture.hpp"

std::vector<kiln::pretrained::Registered> kiln::detail::encoder_decoder_rows() {
  using namespace models;
  return rows_of<T5, Bart, Whisper>();
}
