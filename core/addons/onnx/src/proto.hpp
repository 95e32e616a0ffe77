#pragma once

#include <onnx/onnx_pb.h>

#include "array.hpp"

/// Reading and writing ONNX's protocol buffers. Only the files that include this parse their headers.
namespace kiln::detail::onnx {

namespace proto = ::ONNX_NAMESPACE;

template <class Field>
void remove_where(Field& field, const auto& is_unwanted) {
  field.erase(std::remove_if(field.begin(), field.end(), is_unwanted), field.end());
}

inline void set_entries(google::protobuf::RepeatedPtrField<proto::StringStringEntryProto>& field,
                        const io::Metadata& entries) {
  field.Clear();
  for (const auto& [key, value] : entries) {
    proto::StringStringEntryProto* entry = field.Add();
    entry->set_key(key);
    entry->set_value(value);
  }
}

/// Parses a file, and reads the external data of all tensors but the parameters into it. `data_files` gets the paths of
/// all external data.
proto::ModelProto read_model(const std::string& path, std::vector<std::string>& data_files);
/// The same for a model that has no external data.
proto::ModelProto read_model(std::span<const std::byte> bytes);
/// Writes `model`, whose initializers of those names get the `parameters`.
void write_model(proto::ModelProto model, const StateDict& parameters, const std::string& path);

/// Whether an initializer of the main graph is a parameter.
bool is_parameter(const proto::TensorProto& tensor);
/// The values, in the dtype that holds their type. External data is looked for beside the file `model`.
TensorData read_tensor(const proto::TensorProto& tensor, const std::string& model = "");
/// Whether it is a large tensor of 8-bit integers.
bool is_byte_weight(const proto::TensorProto& tensor);
/// An int8 tensor plus 128, as u8.
TensorData read_shifted(const proto::TensorProto& tensor);
/// Frees the values of `tensor`, and keeps its name, type and shape.
void drop_values(proto::TensorProto& tensor);
/// The reverse, for a byte weight whose values were read as u8 or by `read_shifted`.
void restore_bytes(const TensorData& bytes, proto::TensorProto& tensor);
/// Gives `tensor` the shape, type and values of `data`.
void store_tensor(const TensorData& data, proto::TensorProto& tensor);

/// Checks `model`, whose `parameters` are held apart, and prepares it to run.
kiln::onnx::Graph compile(proto::ModelProto model, const StateDict& parameters, const kiln::onnx::Operators& own);
/// The main graph's parameters and byte weights have no values in it.
const proto::ModelProto& source_of(const kiln::onnx::Graph& graph);
/// A copy in which the byte weights have theirs.
proto::ModelProto editable_source(const kiln::onnx::Graph& graph);

}  // namespace kiln::detail::onnx
