#include "built_in.hpp"
#include "kiln/models/bert.hpp"
#include "kiln/models/distilbert.hpp"
#include "kiln/models/modernbert.hpp"
#include "kiln/models/mpnet.hpp"
#include "kiln/models/roberta.hpp"
#include "kiln/pretrained/add_architecture.hpp"

std::vector<kiln::pretrained::Registered> kiln::detail::encoder_rows() {
  using namespace models;
  return rows_of<Bert, DistilBert, Roberta, Mpnet, ModernBert>();
}
