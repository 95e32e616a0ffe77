#pragma once

#include "kiln/models/resnet.hpp"
#include "kiln/models/transformer.hpp"

namespace kiln::models {

/// Which of torchvision's two blocks a ResNet has.
enum class ResNetLayerType : std::uint8_t { basic, bottleneck };
constexpr auto names_of(ResNetLayerType) { return names("basic", "bottleneck"); }

/// transformers' `ResNetConfig`, with the defaults of ResNet-50.
struct ResNetConfig {
  static constexpr std::string_view type_name = "ResNetConfig";
  std::int64_t num_channels = 3;                                    ///< Of a picture.
  std::int64_t embedding_size = 64;                                 ///< The channels of the first conv.
  std::vector<std::int64_t> hidden_sizes = {256, 512, 1024, 2048};  ///< The channels of each stage.
  std::vector<std::int64_t> depths = {3, 4, 6, 3};                  ///< The blocks of each stage.
  ResNetLayerType layer_type = ResNetLayerType::bottleneck;         ///< What those are.
  bool downsample_in_first_stage = false;                           ///< Whether that halves the size too.
  bool downsample_in_bottleneck = false;  ///< Whether a bottleneck's first conv has the stride, and not its second.
  Head head = Head::classifier;           ///< That or `none`.
  std::int64_t num_labels = 2;            ///< A classifier's classes.
};

/// One of torchvision's blocks under transformers' names.
template <Backend B>
struct ResNetLayer {
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  std::optional<BasicBlock<B>> basic = {};       ///< It has either this
  std::optional<Bottleneck<B>> bottleneck = {};  ///< or this.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    const auto pair = [&](const std::string& name, nn::Conv2d<B>& conv, nn::BatchNorm2d<B>& norm) {
      field(name + ".convolution", conv);
      field(name + ".normalization", norm);
    };
    const auto what_both_have = [&](auto& block) {
      if (block.downsample)
        pair("shortcut", std::get<0>(block.downsample->layers()), std::get<1>(block.downsample->layers()));
      pair("layer.0", block.conv1, block.bn1);
      pair("layer.1", block.conv2, block.bn2);
    };
    if (basic) return what_both_have(*basic);
    what_both_have(*bottleneck);
    pair("layer.2", bottleneck->conv3, bottleneck->bn3);
  }

  /// A new block from `in` to `out` channels.
  static ResNetLayer make(const ResNetConfig& c, std::int64_t in, std::int64_t out, std::int64_t stride) {
    if (c.layer_type == ResNetLayerType::basic) return {.basic = BasicBlock<B>::make(in, out, stride)};
    Bottleneck<B> block = Bottleneck<B>::make(in, out / 4, stride);
    if (c.downsample_in_bottleneck) std::swap(block.conv1.options.stride, block.conv2.options.stride);
    return {.bottleneck = std::move(block)};
  }

  /// Maps [N, in, H, W] to [N, out, H / stride, W / stride], rounded up.
  Tensor<B, 4> forward(Tensor<B, 4> x) const {
    return basic ? basic->forward(std::move(x)) : bottleneck->forward(std::move(x));
  }
};

/// Blocks of one width.
template <Backend B>
struct ResNetStage {
  std::vector<ResNetLayer<B>> layers;  ///< The first changes the channels and the size.
};

/// transformers' `ResNetModel` and `ResNetForImageClassification`, of any depth.
template <Backend B>
struct ResNet {
  using Config = ResNetConfig;                    ///< What `make` takes.
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  Config config;                                 ///< Its sizes and settings.
  nn::Conv2d<B> conv;                            ///< 7x7 with stride 2.
  nn::BatchNorm2d<B> norm;                       ///< Follows `conv`.
  std::vector<ResNetStage<B>> stages = {};       ///< One for each of the `depths`.
  std::optional<nn::Linear<B>> classifier = {};  ///< To the logits.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("resnet.embedder.embedder.convolution", conv);
    field("resnet.embedder.embedder.normalization", norm);
    field("resnet.encoder.stages", stages);
    field("classifier.1", classifier);
  }

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const TransformersNames names{
        .classes = {{"ResNetModel", Head::none}, {"ResNetForImageClassification", Head::classifier, {"classifier"}}},
        .body = "resnet"};
    return {{.name = "resnet",
             .model_type = "resnet",
             .last_layer = "classifier.1",
             .takes_any_size = true,
             .usual_batch = {8, 3, 224, 224},
             .transformers = names}};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    require_setting(json, "hidden_act", "relu");
    read_fields(json, c);
    detail::require(c.depths.size() == c.hidden_sizes.size(), "there are {} depths, but {} hidden_sizes",
                    c.depths.size(), c.hidden_sizes.size());
    detail::checked_size("the number of stages of layers", std::ssize(c.depths));
    for (const std::int64_t depth : c.depths) detail::checked_size("the depth of a stage of layers", depth);
    for (const std::int64_t size : c.hidden_sizes) {
      detail::checked_size("one of hidden_sizes", size);
      if (c.layer_type == ResNetLayerType::bottleneck)
        require_divides("a bottleneck's reduction", 4, "hidden_sizes", size);
    }
  }

  /// A new model.
  static ResNet make(const Config& c) {
    ResNet model{c, detail::conv_before_norm<B>(c.num_channels, c.embedding_size, 7, 2), {{c.embedding_size}}};
    std::int64_t channels = c.embedding_size;
    for (std::size_t i = 0; i < c.depths.size(); ++i) {
      std::vector<ResNetLayer<B>>& layers = model.stages.emplace_back().layers;
      layers.push_back(
          ResNetLayer<B>::make(c, channels, c.hidden_sizes[i], i > 0 || c.downsample_in_first_stage ? 2 : 1));
      channels = c.hidden_sizes[i];
      while (std::ssize(layers) < c.depths[i]) layers.push_back(ResNetLayer<B>::make(c, channels, channels, 1));
    }
    if (c.head == Head::classifier) model.classifier = {{channels, c.num_labels}};
    return model;
  }

  /// Maps images [N, C, H, W] to the output of the last stage.
  Tensor<B, 4> hidden_states(Tensor<B, 4> x) const {
    x = max_pool2d(relu(norm.forward(conv.forward(std::move(x)))), {.kernel_size = 3, .stride = 2, .padding = 1});
    for (const ResNetStage<B>& stage : stages) {
      for (const ResNetLayer<B>& layer : stage.layers) x = layer.forward(std::move(x));
    }
    return x;
  }

  /// Maps such images to the mean of each of its channels: transformers' `pooler_output`.
  Tensor<B, 2> embed(Tensor<B, 4> x) const {
    return flatten(adaptive_avg_pool2d(hidden_states(std::move(x)), {.output_size = 1}));
  }

  /// Maps such images to logits [N, num_labels].
  Tensor<B, 2> forward(Tensor<B, 4> x) const {
    return required_head(classifier, Head::classifier).forward(embed(std::move(x)));
  }
};

}  // namespace kiln::models
