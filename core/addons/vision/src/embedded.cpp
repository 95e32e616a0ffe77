#include "kiln/io/idx.hpp"
#include "sources.hpp"
#include "system/embed.hpp"

KILN_EMBED(kiln_train_images, KILN_SAMPLE_DIR "/train-images-idx3-ubyte.gz")
KILN_EMBED(kiln_train_labels, KILN_SAMPLE_DIR "/train-labels-idx1-ubyte.gz")
KILN_EMBED(kiln_test_images, KILN_SAMPLE_DIR "/t10k-images-idx3-ubyte.gz")
KILN_EMBED(kiln_test_labels, KILN_SAMPLE_DIR "/t10k-labels-idx1-ubyte.gz")

namespace kiln::detail::vision {

Splits open_embedded(const OpenOptions& options) {
  const auto array = [](std::string_view bytes) { return NamedArray{io::decode_idx(bytes), "the embedded sample"}; };
  return {.train = labelled_arrays(array(kiln_train_images()), array(kiln_train_labels()), options),
          .test = labelled_arrays(array(kiln_test_images()), array(kiln_test_labels()), options),
          .classes = fashion_classes(),
          .notes = {"the embedded sample of Fashion-MNIST (Zalando SE, MIT licence)"}};
}

}  // namespace kiln::detail::vision
