// Opening, describing and saving.

#include "calls.hpp"
#include "kiln/io/torch_archive.hpp"

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::c;

namespace {

template <class Source>
kiln_model* opened(const Source& source, bool is_program) {
  if (is_program) return new kiln_model(open_program(source));
#ifdef KILN_WITH_FORMATS
  return new kiln_model(open_any_model(source));
#else
  fail("this Kiln was built without KILN_WITH_FORMATS, and opens only the .pt2 files of torch.export");
#endif
}

kiln_port port_at(const std::vector<graph::Port>& ports, int index) {
  require(index >= 0 && index < std::ssize(ports), "the index is {}, but there are {}", index, ports.size());
  return port_of(ports[index].name.c_str(), ports[index].dtype, ports[index].shape);
}

}  // namespace

kiln_model::kiln_model(std::unique_ptr<Network> opened) : network(std::move(opened)), trained(network->parameters()) {
  network->set_training(false);
  std::erase_if(trained, [](const auto& named) { return !Dynamic::is_tracked(*named.second); });
  stop_tracking();
}

void kiln_model::stop_tracking() {
  for (const auto& [name, parameter] : trained) *parameter = Dynamic::from_inner(Dynamic::inner(*parameter));
}

int kiln_set_threads(int count) {
  return guarded(__func__, [&] { Cpu::set_threads(count); });
}

int kiln_seed(uint64_t seed) {
  return guarded(__func__, [&] { kiln::seed(seed); });
}

int kiln_open(const char* path, kiln_model** model) {
  return on_cpu(__func__, [&] {
    kiln_model*& result = given(model, "model");
    result = nullptr;
    const std::string source = &given(path, "path");
    result = opened(source, source.ends_with(".pt2") && !source.starts_with("hf:"));
  });
}

int kiln_open_memory(const void* bytes, size_t size, kiln_model** model) {
  return on_cpu(__func__, [&] {
    kiln_model*& result = given(model, "model");
    result = nullptr;
    const std::span source(&given(static_cast<const std::byte*>(bytes), "bytes"), size);
    result = opened(source, is_zip_archive(source));
  });
}

int kiln_close(kiln_model* model) {
  return on_cpu(__func__, [&] { delete model; });
}

int kiln_input_count(const kiln_model* model, int* count) {
  return guarded(__func__,
                 [&] { given(count, "count") = static_cast<int>(given(model, "model").network->inputs.size()); });
}

int kiln_output_count(const kiln_model* model, int* count) {
  return guarded(__func__,
                 [&] { given(count, "count") = static_cast<int>(given(model, "model").network->outputs.size()); });
}

int kiln_input(const kiln_model* model, int index, kiln_port* port) {
  return guarded(__func__, [&] { given(port, "port") = port_at(given(model, "model").network->inputs, index); });
}

int kiln_output(const kiln_model* model, int index, kiln_port* port) {
  return guarded(__func__, [&] { given(port, "port") = port_at(given(model, "model").network->outputs, index); });
}

int kiln_save(const kiln_model* model, const char* path) {
  return on_cpu(__func__, [&] {
    const Network& network = *given(model, "model").network;
    const std::string file = &given(path, "path");
    if (file.ends_with(".safetensors")) return network.save_weights(file);
    require(!network.format.empty() && file.ends_with("." + network.format), "{}: the name must end in .safetensors{}",
            file, network.format.empty() ? "" : " or ." + network.format);
    network.write(file);
  });
}

int kiln_load_weights(kiln_model* model, const char* path) {
  return on_cpu(__func__, [&] {
    given(model, "model").network->load_weights(&given(path, "path"));
    model->stop_tracking();
    model->pass.reset();
  });
}
