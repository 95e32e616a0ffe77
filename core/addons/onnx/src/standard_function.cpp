#include <mutex>

#include "compiler.hpp"

namespace kiln::detail::onnx {
namespace {

/// Runs a node as the function that the standard gives for it. That depends on the types of its inputs, so it is
/// compiled when they are first seen.
class StandardFunction {
 public:
  StandardFunction(const proto::OpSchema& schema, proto::NodeProto node, Opsets opsets)
      : schema_(schema), node_(std::move(node)), opsets_(std::move(opsets)) {}

  Arrays run(const Call& call) {
    // Only a few functions need sizes, and those are compiled again for each.
    std::shared_ptr<const Block> block = block_for(signature_of(call, false));
    if (block == nullptr) block = block_for(signature_of(call, true));
    require(block != nullptr, "the standard has no function for these attributes and inputs");
    return run_function(*block, call.inputs());
  }

 private:
  /// Each input's element type, or 0 if it is omitted, and its sizes, with -1 for unknown ones.
  using Signature = std::vector<std::pair<int, Ints>>;

  static Signature signature_of(const Call& call, bool has_sizes) {
    Signature signature(call.size());
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (!call.has(i)) continue;
      const Shape shape = call[i].shape();
      signature[i] = {ElementType::of(call[i]).number,
                      has_sizes ? Ints(shape.begin(), shape.end()) : Ints(shape.rank(), -1)};
    }
    return signature;
  }

  std::shared_ptr<const Block> block_for(const Signature& signature) {
    constexpr std::size_t most_kept = 16;
    const std::scoped_lock lock(mutex_);
    if (const auto found = compiled_.find(signature); found != compiled_.end()) return found->second;
    if (compiled_.size() == most_kept) compiled_.clear();
    const std::optional<proto::FunctionProto> body = body_for(signature);
    return compiled_[signature] = body ? std::make_shared<const Block>(compiled(*body)) : nullptr;
  }

  std::optional<proto::FunctionProto> body_for(const Signature& signature) const {
    // A body may be written in a later opset than the node, and then says so in its own imports.
    const auto version_among = [&](const std::vector<int>& versions) {
      return std::max(opsets_.at(schema_.domain()), std::ranges::min(versions));
    };
    if (schema_.HasFunction()) return *schema_.GetFunction(version_among(schema_.function_opset_versions()));
    std::vector<proto::TypeProto> types;
    for (const auto& [number, sizes] : signature) {
      proto::TypeProto& type = types.emplace_back();
      if (number == 0) continue;
      auto* tensor = type.mutable_tensor_type();
      tensor->set_elem_type(number);
      auto* shape = tensor->mutable_shape();
      for (const std::int64_t size : sizes)
        size >= 0 ? shape->add_dim()->set_dim_value(size) : static_cast<void>(shape->add_dim());
    }
    proto::FunctionProto body;
    try {
      const int version = version_among(schema_.context_dependent_function_opset_versions());
      if (schema_.BuildContextDependentFunction(proto::FunctionBodyBuildContextImpl(node_, types), body, version))
        return body;
    } catch (const std::exception& error) {
      fail("{:.300}", error.what());
    }
    return std::nullopt;
  }

  Block compiled(const proto::FunctionProto& body) const {
    Attributes arguments;
    for (const proto::AttributeProto& attribute : node_.attribute()) arguments[attribute.name()] = &attribute;
    for (const auto& [name, attribute] : schema_.attributes()) {
      if (attribute.default_value.has_name()) arguments.emplace(name, &attribute.default_value);
    }
    return compile_function(body, opsets_, std::move(arguments));
  }

  const proto::OpSchema& schema_;
  proto::NodeProto node_;
  Opsets opsets_;
  std::mutex mutex_;
  std::map<Signature, std::shared_ptr<const Block>> compiled_;
};

}  // namespace

Kernel standard_function(const proto::OpSchema& schema, const proto::NodeProto& node, const Opsets& opsets) {
  return
      [function = std::make_shared<StandardFunction>(schema, node, opsets)](Call& call) { return function->run(call); };
}

}  // namespace kiln::detail::onnx
