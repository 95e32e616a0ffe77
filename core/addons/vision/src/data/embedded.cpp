#include "kiln/io/idx.hpp"
#include "sources.hpp"

// The assembler copies the files in. As array literals they would take the compiler a minute.
asm(R"(
.macro kiln_embed label, file
  .pushsection .rodata
  .globl \label\()_begin, \label\()_end
  .hidden \label\()_begin, \label\()_end
\label\()_begin:
  .incbin ")" KILN_SAMPLE_DIR R"(/\file"
\label\()_end:
  .popsection
.endm
kiln_embed kiln_train_images, train-images-idx3-ubyte.gz
kiln_embed kiln_train_labels, train-labels-idx1-ubyte.gz
kiln_embed kiln_test_images, t10k-images-idx3-ubyte.gz
kiln_embed kiln_test_labels, t10k-labels-idx1-ubyte.gz
)");

extern "C" const char kiln_train_images_begin[], kiln_train_images_end[], kiln_train_labels_begin[],
    kiln_train_labels_end[], kiln_test_images_begin[], kiln_test_images_end[], kiln_test_labels_begin[],
    kiln_test_labels_end[];

namespace kiln::detail::vision {

Splits open_embedded(const OpenOptions& options) {
  const auto array = [](const char* begin, const char* end) {
    return NamedArray{io::decode_idx({begin, end}), "the embedded sample"};
  };
  return {.train = labelled_arrays(array(kiln_train_images_begin, kiln_train_images_end),
                                   array(kiln_train_labels_begin, kiln_train_labels_end), options),
          .test = labelled_arrays(array(kiln_test_images_begin, kiln_test_images_end),
                                  array(kiln_test_labels_begin, kiln_test_labels_end), options),
          .classes = fashion_classes(),
          .notes = {"the embedded sample of Fashion-MNIST (Zalando SE, MIT licence)"}};
}

}  // namespace kiln::detail::vision
